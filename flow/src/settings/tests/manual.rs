//! Keeps the pages about settings true.

use serde_json::Value;

use super::parse;
use crate::Settings;

const PAGES: [&str; 5] =
    ["settings", "windows", "moving-from-sqlload", "moving-from-datacoolie", "moving-from-lakehouse-plumber"];

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_example_loads() {
    for name in PAGES {
        let page = page(name);
        let examples: Vec<_> = page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!examples.is_empty(), "{name}");
        for example in examples {
            assert!(!parse(example).unwrap().flows.is_empty(), "{example}");
        }
    }
}

#[test]
fn every_setting_is_described_in_the_schema_and_the_reference() {
    let (schema, reference) = (Settings::json_schema(), page("settings"));
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let settings: Vec<(&String, &Value)> =
        tables.filter_map(|table| table["properties"].as_object()).flatten().collect();
    assert!(settings.len() > 90);
    for (name, setting) in settings {
        assert!(setting["description"].is_string(), "{name}");
        assert!(reference.contains(&format!("`{name}`")), "docs/settings.md lacks {name}");
    }
}
