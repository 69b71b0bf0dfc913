//! No child starts, so plugins load without a trial and programs compile in the host.

use std::ffi::OsStr;
use std::time::Instant;

use super::{Channel, Ending, Heard, Role};
use crate::error::Result;

pub enum Child {}

impl Child {
    pub fn fork(_: fn(&Channel) -> Result<()>) -> Result<Self> {
        bail!(Unimplemented, "this needs Linux")
    }

    pub fn spawn(_: &Role, _: &[(&str, &OsStr)]) -> Result<Self> {
        bail!(Unimplemented, "this needs Linux")
    }

    pub fn exec(_: &[&OsStr], _: &[(&str, &OsStr)]) -> Result<Self> {
        bail!(Unimplemented, "this needs Linux")
    }

    pub fn ask(&self, _: &[&[u8]], _: Option<Instant>) -> Result<Heard> {
        match *self {}
    }

    pub fn take_printed(&self) -> [Vec<u8>; 2] {
        match *self {}
    }

    pub fn end(self) -> Ending {
        match self {}
    }
}

pub fn serve_if_asked(_: &[&Role]) {}
