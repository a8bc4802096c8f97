//! The model's structs and enums are stored by name, so that they can gain fields and variants.

use anyhow::{Context, Result};
use boxtop_model::text::clean;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::stream::{Input, Output};

/// The checksums were right, so the file is whole.
#[derive(Debug)]
pub struct Unknown;

impl std::fmt::Display for Unknown {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it holds something that this boxtop does not know; a newer one may read it")
    }
}

pub fn put(output: &mut Output, value: &impl Serialize) -> Result<()> {
    output.put(serde_json::to_string(value)?);
    Ok(())
}

pub fn get<T: DeserializeOwned>(input: &mut Input) -> Result<T> {
    let text: &str = input.get()?;
    // A recording may come from anywhere, so its text gets the same care as a workload's.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\') {
        serde_json::from_str(text).context(Unknown)
    } else {
        serde_json::from_value(cleaned(serde_json::from_str(text)?)).context(Unknown)
    }
}

fn cleaned(value: Value) -> Value {
    match value {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.into_iter().map(cleaned).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (clean(name), cleaned(field))).collect(),
        other => other,
    }
}
