//! Hosts' pass managers. They only record passes: `pass_runner` runs them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::mlir::*;
use super::pass_runner::{self, Step};
use super::pipeline::{self, Pass};
use super::provider_passes::ProviderPasses;
use crate::error::Result;

struct Manager {
    context: MlirContext,
    /// The number of the outermost manager, which owns this one.
    root: usize,
    /// The operations that it is nested under, itself included. The outermost has none.
    nest: Vec<String>,
    anchor: String,
    items: Vec<Item>,
    print_before: bool,
    print_after: bool,
}

enum Item {
    Step(Step),
    Nested(usize),
}

type Table = BTreeMap<usize, Manager>;

static MANAGERS: Mutex<Table> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(1);

fn find(table: &mut Table, manager: MlirOpPassManager) -> Result<&mut Manager> {
    table.get_mut(&manager.address()).ok_or_else(|| {
        error!(InvalidArgument, "the pass manager is null, or it or its context was destroyed")
    })
}

fn insert(
    table: &mut Table,
    context: MlirContext,
    root: Option<usize>,
    nest: Vec<String>,
    anchor: &str,
) -> usize {
    let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    let (root, anchor) = (root.unwrap_or(number), anchor.to_owned());
    let manager = Manager {
        context,
        root,
        nest,
        anchor,
        items: Vec::new(),
        print_before: false,
        print_after: false,
    };
    table.insert(number, manager);
    number
}

/// Makes a manager for operations called `anchor`, or for `"any"`.
pub fn create(context: MlirContext, anchor: &str) -> MlirOpPassManager {
    insert(&mut MANAGERS.lock(), context, None, Vec::new(), anchor).into()
}

pub fn nest(parent: MlirOpPassManager, anchor: &str) -> Result<MlirOpPassManager> {
    let table = &mut MANAGERS.lock();
    let Manager { context, root, ref nest, .. } = *find(table, parent)?;
    let nest = [nest, &[anchor.to_owned()][..]].concat();
    let number = insert(table, context, Some(root), nest, anchor);
    find(table, parent)?.items.push(Item::Nested(number));
    Ok(number.into())
}

pub fn destroy(manager: MlirOpPassManager) {
    remove(|other| other.root == manager.address());
}

/// Reactant.jl never destroys a pass manager, so each ends with its context at the latest.
pub fn destroy_all(context: MlirContext) {
    remove(|manager| manager.context == context);
}

fn remove(doomed: impl Fn(&Manager) -> bool) {
    // Dropped after the lock, because a host's own pass calls the host when it is destroyed.
    let _removed: Vec<_> = MANAGERS.lock().extract_if(.., |_, manager| doomed(manager)).collect();
}

pub fn add(manager: MlirOpPassManager, mut passes: Vec<Pass>) -> Result<()> {
    let (context, nest) = place(manager)?;
    for pass in &mut passes {
        pass.nest.splice(..0, nest.iter().cloned());
    }
    pass_runner::check(context, &passes)?;
    let items = passes.into_iter().map(|pass| Item::Step(Step::Named(pass)));
    find(&mut MANAGERS.lock(), manager)?.items.extend(items);
    Ok(())
}

pub fn context(manager: MlirOpPassManager) -> Result<MlirContext> {
    Ok(place(manager)?.0)
}

fn place(manager: MlirOpPassManager) -> Result<(MlirContext, Vec<String>)> {
    find(&mut MANAGERS.lock(), manager).map(|found| (found.context, found.nest.clone()))
}

/// Replaces the manager's passes and anchor with those of a pipeline like `builtin.module(cse)`.
pub fn replace(manager: MlirOpPassManager, text: &str) -> Result<()> {
    let Some((anchor, inner)) = text.trim().strip_suffix(')').and_then(|text| text.split_once('('))
    else {
        bail!(
            InvalidArgument,
            "wrap the pipeline in the operation that it runs on, as in builtin.module(cse)"
        );
    };
    let passes = pipeline::parse(inner)?;
    let _replaced = {
        let table = &mut MANAGERS.lock();
        let manager = find(table, manager)?;
        manager.anchor = anchor.trim().to_owned();
        std::mem::take(&mut manager.items)
    };
    add(manager, passes)
}

/// Takes over a pass that the host made with `mlirCreateExternalPass`.
pub fn add_owned(manager: MlirOpPassManager, pass: MlirPass) -> Result<()> {
    let (context, nest) = place(manager)?;
    let native = Arc::new(ProviderPasses::owning(context, &nest, pass)?);
    find(&mut MANAGERS.lock(), manager)?.items.push(Item::Step(Step::Host(native.clone())));
    Ok(())
}

/// Has the module printed to stderr before or after every pass.
pub fn print_modules(manager: MlirOpPassManager, before: bool, after: bool) -> Result<()> {
    let table = &mut MANAGERS.lock();
    let manager = find(table, manager)?;
    (manager.print_before, manager.print_after) = (before, after);
    Ok(())
}

fn steps(table: &Table, number: usize) -> Vec<Step> {
    let flatten = |item: &Item| match item {
        Item::Step(step) => vec![step.clone()],
        Item::Nested(nested) => steps(table, *nested),
    };
    table[&number].items.iter().flat_map(flatten).collect()
}

/// The pipeline as text. A host's own passes have no text, and are left out.
pub fn text(manager: MlirOpPassManager) -> Result<String> {
    let table = &mut MANAGERS.lock();
    let (anchor, depth) =
        find(table, manager).map(|found| (found.anchor.clone(), found.nest.len()))?;
    let relative = |step| match step {
        Step::Named(mut pass) => Some(Pass { nest: pass.nest.split_off(depth), ..pass }),
        Step::Host(_) => None,
    };
    let passes: Vec<_> = steps(table, manager.address()).into_iter().filter_map(relative).collect();
    Ok(format!("{anchor}({})", pipeline::print(&passes)))
}

fn steps_for(manager: MlirOpPassManager, operation: &str) -> Result<Vec<Step>> {
    let table = &mut MANAGERS.lock();
    let Manager { ref anchor, print_before, print_after, .. } = *find(table, manager)?;
    if anchor != "any" && anchor != operation {
        bail!(InvalidArgument, "cannot run a '{anchor}' pass manager on '{operation}'");
    }
    let print = |wanted: bool| wanted.then(|| Step::Named(Pass::new("print-ir", String::new())));
    let printed = |step| [print(print_before), Some(step), print(print_after)];
    Ok(steps(table, manager.address()).into_iter().flat_map(printed).flatten().collect())
}

/// Runs the passes. A failure goes to the context's diagnostic handlers, as it does in MLIR.
pub fn run(manager: MlirOpPassManager, operation: MlirOperation) -> bool {
    let outcome =
        steps_for(manager, &operation.name()).and_then(|steps| pass_runner::run(steps, operation));
    outcome.inspect_err(|error| report(&error.message, operation)).is_ok()
}

/// The worker's diagnostics start with their location, which hosts show as a stack trace.
fn report(message: &str, operation: MlirOperation) {
    let located = || {
        let (location, message) =
            message.split_once(": error: ").filter(|_| message.starts_with("loc("))?;
        Some((operation.context().attribute(location).non_null()?.as_location(), message))
    };
    let (location, message) = located().unwrap_or((operation.location(), message));
    location.emit_error(message);
}
