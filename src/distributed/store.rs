//! The service's keys and values. A key is a path, in which extra slashes mean nothing.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::proto::Entry;
use crate::error::Result;

#[derive(Default)]
pub struct Store(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    values: BTreeMap<String, Vec<u8>>,
    waiting: HashMap<String, Vec<oneshot::Sender<Vec<u8>>>>,
}

impl Store {
    pub fn insert(&self, key: &str, value: Vec<u8>, overwrite: bool) -> Result<()> {
        let (key, mut contents) = (normal(key), self.0.lock());
        if !overwrite && contents.values.contains_key(&key) {
            bail!(AlreadyExists, "the key {key:?} already exists");
        }
        contents.set(key, value);
        Ok(())
    }

    /// Gives the value as soon as there is one.
    pub fn get(&self, key: &str) -> oneshot::Receiver<Vec<u8>> {
        let (key, mut contents, (sender, receiver)) =
            (normal(key), self.0.lock(), oneshot::channel());
        if let Some(value) = contents.values.get(&key) {
            let _ = sender.send(value.clone());
        } else {
            let waiting = contents.waiting.entry(key).or_default();
            waiting.retain(|other| !other.is_closed());
            waiting.push(sender);
        }
        receiver
    }

    pub fn try_get(&self, key: &str) -> Result<Vec<u8>> {
        let value = self.0.lock().values.get(&normal(key)).cloned();
        value.ok_or_else(|| error!(NotFound, "the key {key:?} is not found"))
    }

    /// Adds to a decimal number, which starts at 0, and returns the sum.
    pub fn increment(&self, key: &str, amount: i64) -> Result<Vec<u8>> {
        let (key, mut contents) = (normal(key), self.0.lock());
        let number = |value: &Vec<u8>| str::from_utf8(value).ok()?.parse::<i64>().ok();
        let before = contents.values.get(&key).map_or(Some(0), number);
        let Some(sum) = before.and_then(|before| before.checked_add(amount)) else {
            bail!(
                FailedPrecondition,
                "the key {key:?} holds no integer that can take {amount} more"
            );
        };
        let sum = sum.to_string().into_bytes();
        contents.set(key, sum.clone());
        Ok(sum)
    }

    /// Everything below a key, at any depth.
    pub fn list(&self, key: &str) -> Vec<Entry> {
        let entry =
            |(key, value): (&String, &Vec<u8>)| Entry { key: key.clone(), value: value.clone() };
        self.0.lock().values.range(below(key)).map(entry).collect()
    }

    /// Removes a key and everything below it.
    pub fn delete(&self, key: &str) {
        let values = &mut self.0.lock().values;
        values.remove(&normal(key));
        values.extract_if(below(key), |_, _| true).for_each(drop);
    }
}

impl Contents {
    fn set(&mut self, key: String, value: Vec<u8>) {
        for sender in self.waiting.remove(&key).unwrap_or_default() {
            let _ = sender.send(value.clone());
        }
        self.values.insert(key, value);
    }
}

fn normal(key: &str) -> String {
    key.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

/// '0' is the character after '/'.
fn below(key: &str) -> std::ops::Range<String> {
    normal(key) + "/"..normal(key) + "0"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_directory_is_the_keys_whose_parts_start_with_its_own(
            keys in prop::collection::vec("[/.0a]{1,5}", 0..30),
            directory in "/?[.0a][/.0a]{0,2}",
        ) {
            let store = Store::default();
            keys.iter().for_each(|key| store.insert(key, vec![], true).unwrap());
            let parts = |key: &str| -> Vec<String> {
                key.split('/').filter(|part| !part.is_empty()).map(Into::into).collect()
            };
            let (top, listed) = (parts(&directory), store.list(&directory));
            store.delete(&directory);
            for key in &keys {
                let is_within = parts(key).starts_with(&top);
                let is_listed = listed.iter().any(|entry| parts(&entry.key) == parts(key));
                prop_assert_eq!(is_listed, is_within && parts(key) != top);
                prop_assert_eq!(store.try_get(key).is_err(), is_within);
            }
        }
    }
}
