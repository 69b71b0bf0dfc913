//! Installs a component: all of it or nothing, and once however many processes try.

use std::fs::{self, File};
use std::io::{self, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use ReactantExtra::error::{Context, Result};
use ReactantExtra::plugin::{Component, Wheel};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};

/// Installs `component` unless it is there, and returns its folder. Its wheels are taken from
/// `on_disk` if that is not empty, and are otherwise downloaded.
pub fn install(component: &Component, on_disk: &[PathBuf]) -> Result<PathBuf> {
    let folder = component.dir()?;
    let beside = |suffix| folder.with_file_name(format!(".{}.{suffix}", component.folder));
    let writing = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(folder.parent().expect("it is in the data folder")).context(writing)?;
    let lock = File::create(beside("lock")).context(writing)?;
    if lock.try_lock().is_err() {
        eprintln!("Waiting for another installation of {}", component.folder);
        lock.lock().context(writing)?;
    }
    if folder.exists() {
        return Ok(folder);
    }

    // An interrupted installation leaves this folder, and nothing else.
    let work = beside("partial");
    if work.exists() {
        fs::remove_dir_all(&work).context(writing)?;
    }
    fs::create_dir(&work).context(writing)?;
    let assembled = assemble(component, on_disk, &work);
    let installed = assembled.and_then(|unpacked| fs::rename(unpacked, &folder).context(writing));
    fs::remove_dir_all(&work).context(writing)?;
    installed.map(|()| folder)
}

fn assemble(component: &Component, on_disk: &[PathBuf], work: &Path) -> Result<PathBuf> {
    let files = if on_disk.is_empty() { download(component, work)? } else { on_disk.into() };
    let hashes =
        files.iter().map(|file| sha256(file).context(|| format!("cannot read {}", file.display())));
    let hashes = hashes.collect::<Result<Vec<_>>>()?;
    let unpacked = work.join("unpacked");
    for wheel in component.wheels {
        let (Wheel { package, version, .. }, wanted) = (wheel, wheel.sha256()?);
        let Some(index) = hashes.iter().position(|hash| hash == wanted) else {
            let got = files
                .iter()
                .zip(&hashes)
                .map(|(file, hash)| format!("; {} has {hash}", file.display()));
            bail!(
                InvalidArgument,
                "the wheel of {package} {version} must have the SHA-256 {wanted}{}",
                String::from_iter(got)
            );
        };
        unpack(wheel, &files[index], &unpacked).context(|| format!("cannot unpack {package}"))?;
    }
    (component.prepare)(&unpacked).context(|| format!("cannot prepare {}", component.folder))?;
    Ok(unpacked)
}

/// pip knows the user's mirror, proxy and certificates.
fn download(component: &Component, work: &Path) -> Result<Vec<PathBuf>> {
    let (requirements, destination) = (work.join("requirements.txt"), work.join("wheels"));
    let mut pip = pip_command();
    pip.args(["download", "--disable-pip-version-check", "--require-hashes"]);
    pip.args(["--no-deps", "--only-binary=:all:", "--python-version", component.python]);
    pip.arg("--requirement").arg(&requirements).arg("--dest").arg(&destination);
    if !io::stderr().is_terminal() {
        pip.arg("--quiet");
    }
    let mut lines = String::new();
    for wheel in component.wheels {
        eprintln!("Downloading {} {}", wheel.package, wheel.version);
        lines +=
            &format!("{}=={} --hash=sha256:{}\n", wheel.package, wheel.version, wheel.sha256()?);
        pip.arg(format!("--platform={}_{}", wheel.platform, std::env::consts::ARCH));
    }
    fs::write(&requirements, lines)?;

    let advice = "Downloads need python3 with pip. Without them, pass the wheel with --wheel";
    let has_pip = || pip_command().arg("--version").output().is_ok_and(|it| it.status.success());
    match pip.current_dir(work).stdout(io::stderr()).status() {
        Ok(status) if status.success() => {}
        Ok(status) if has_pip() => bail!(
            Unavailable,
            "pip could not download ({status}), for the reason that it gives above. A wheel from \
             elsewhere can be passed with --wheel"
        ),
        Ok(_) => bail!(Unavailable, "python3 has no pip. {advice}"),
        Err(cause) => bail!(Unavailable, "cannot run python3: {cause}. {advice}"),
    }
    fs::read_dir(destination)?.map(|entry| Ok(entry?.path())).collect()
}

fn pip_command() -> Command {
    let mut pip = Command::new("python3");
    // The setting, under either name, guards Python's own folders. We only download, into ours.
    pip.args(["-m", "pip"]).envs([("PIP_REQUIRE_VIRTUALENV", "0"), ("PIP_REQUIRE_VENV", "0")]);
    pip
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(hex::encode(hash.finalize())),
            size => hash.update(&chunk[..size]),
        }
    }
}

fn unpack(wheel: &Wheel, file: &Path, destination: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(file)?))?;
    let style = ProgressStyle::with_template("Unpacking {msg} {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::new(archive.decompressed_size().unwrap_or(0) as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(wheel.package);
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let is_kept =
            |name: &str| name.starts_with(wheel.keep) || name.contains(".dist-info/licenses/");
        let wanted = |name: &PathBuf| entry.is_file() && is_kept(&name.to_string_lossy());
        let Some(name) = entry.enclosed_name().filter(wanted) else {
            bar.inc(entry.size());
            continue;
        };
        let path = destination.join(name);
        fs::create_dir_all(path.parent().expect("it is in the destination"))?;
        let mut output = File::create(path)?;
        #[cfg(unix)]
        if entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0) {
            output.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
        io::copy(&mut bar.wrap_read(entry), &mut output)?;
        // The folder is renamed into place, which must not survive a crash that its files do not.
        output.sync_all()?;
    }
    bar.finish_and_clear();
    Ok(())
}
