//! The native part of `th --doctor` and `th --fetch-cuda`. It works where `require 'cutorch'` does not.

use signature::{Library, Output, define, library};
use std::sync::LazyLock;
use th::Family;
use thc::catalog::{self, Entry};
use thc::doctor::{self, Installed};
use thc::library::Found;

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "driver"() => Ok(record(doctor::driver(), Vec::new()));
        "libraries"() => Ok(Vec::from(catalog::ALL.map(describe)));
        "extras"() => Ok(catalog::ALL.iter().filter_map(|entry| entry.extra).collect::<Vec<_>>());
        "suitableVersion"() => Ok(doctor::suitable());
        "outdated"() => Ok(doctor::outdated());
        "isJetson"() => Ok(doctor::is_jetson());
        "fetchedFolder"() => Ok(doctor::fetched().map(|folder| folder.display().to_string()));
    }
}

fn describe(entry: &Entry) -> Output {
    record(doctor::library(entry), vec![("title", entry.title.into())])
}

/// Adds `path` and `version` to the fields, or else `problem`.
fn record(found: Found<Installed>, mut fields: Vec<(&'static str, Output)>) -> Output {
    match found {
        Ok(Installed { path, version }) => {
            let version: Vec<_> = version.iter().map(ToString::to_string).collect();
            fields.extend([("path", path.display().to_string().into()), ("version", version.join(".").into())]);
        }
        Err(problem) => fields.push(("problem", problem.into())),
    }
    Output::Record(fields)
}
