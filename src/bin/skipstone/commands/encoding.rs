//! How keys and values are spelled on the command line and in output: as they are, or in hex.

use std::borrow::Cow;
use std::ffi::OsStr;

use anyhow::{Context, Result};

#[derive(clap::Args, Clone, Copy)]
pub struct Encoding {
    /// Keys and values are plain hex digits, in and out
    #[arg(long)]
    hex: bool,
}

impl Encoding {
    /// `what` names the text in an error.
    pub fn decode<'a>(self, what: &str, text: &'a impl AsRef<OsStr>) -> Result<Cow<'a, [u8]>> {
        let bytes = text.as_ref().as_encoded_bytes();
        if !self.hex {
            return Ok(bytes.into());
        }
        Ok(hex::decode(bytes)
            .with_context(|| format!("the {what} is not plain hex digits"))?
            .into())
    }

    pub fn encode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self.hex { hex::encode(bytes).into_bytes().into() } else { bytes.into() }
    }

    /// JSON holds only text.
    pub fn encode_text(self, bytes: &[u8]) -> Result<String> {
        String::from_utf8(self.encode(bytes).into())
            .context("a key or value is not text, which JSON needs; add --hex")
    }
}
