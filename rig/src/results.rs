//! What drills and benchmarks share: their arguments, and the form of their results.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Choice {
    /// All of them if absent
    names: Vec<String>,
    /// Only list the names
    #[arg(long)]
    pub list: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: String,
    pub measured: Option<f64>,
    pub unit: &'static str,
    /// The most that it may be.
    pub target: Option<f64>,
    pub met: bool,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl Figure {
    pub fn new(name: &str, measured: f64, unit: &'static str, target: Option<f64>) -> Self {
        let met = target.is_none_or(|target| measured <= target);
        Self {
            name: name.into(),
            measured: Some(rounded(measured)),
            unit,
            target,
            met,
            more: Map::new(),
        }
    }

    pub fn failed(name: &str, error: &anyhow::Error) -> Self {
        eprintln!("{name} failed: {error:#}");
        let more = Map::from_iter([("error".into(), json!(error.to_string().lines().next()))]);
        Self { name: name.into(), measured: None, unit: "", target: None, met: false, more }
    }

    pub fn and(mut self, name: &str, value: Option<f64>) -> Self {
        self.more.insert(name.into(), json!(value.map(rounded)));
        self
    }
}

fn rounded(value: f64) -> f64 {
    if value >= 1000.0 { value.round() } else { (value * 100.0).round() / 100.0 }
}

impl Choice {
    pub fn pick<'a, T>(&self, all: &'a [T], name_of: impl Fn(&T) -> &str) -> Result<Vec<&'a T>> {
        for name in &self.names {
            ensure!(
                all.iter().any(|one| name_of(one) == name),
                "there is no {name:?}; --list shows the names"
            );
        }
        Ok(all
            .iter()
            .filter(|one| self.names.is_empty() || self.names.iter().any(|n| n == name_of(one)))
            .collect())
    }

    /// `columns` are the further values that the table shows. Fails if a target was missed.
    pub fn print(&self, figures: &[Figure], columns: &[&str]) -> ExitCode {
        if self.json {
            println!("{:#}", json!({"results": figures}));
        } else {
            let mut table = Table::new();
            table.load_preset(presets::ASCII_MARKDOWN);
            table.set_header(
                ["name", "measured", "unit", "target"].iter().chain(columns).chain(&["met"]),
            );
            for figure in figures.iter().map(|figure| json!(figure)) {
                let names =
                    ["name", "measured", "unit", "target"].iter().chain(columns).chain(&["met"]);
                table.add_row(names.map(|name| match &figure[name] {
                    Value::Null => "-".into(),
                    Value::String(text) => text.clone(),
                    other => other.to_string().trim_end_matches(".0").to_owned(),
                }));
            }
            println!("{table}");
        }
        ExitCode::from(u8::from(figures.iter().any(|figure| !figure.met)))
    }
}
