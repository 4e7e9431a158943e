//! What came into a session, and where the session sent anything afterwards.
//!
//! A model may put any of what it has read into all that it writes, so every later output follows
//! from a datum.

use serde::{Deserialize, Serialize};
use triggerfish_policy::{Label, SessionId, Timestamp};

use triggerfish_store::{Result, Table};

use crate::{Gate, keys};

/// One thing that came in or went out.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) time: Timestamp,
    /// The length of the conversation at the time.
    pub(crate) position: usize,
    pub(crate) flow: Flow,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Flow {
    In { source: String, label: Label, hash: Option<String> },
    Out { sink: String },
}

/// Something that a session has read.
#[derive(Serialize)]
pub struct Datum {
    /// When it came in.
    pub time: jiff::Timestamp,
    /// A host-generated description of it.
    pub source: String,
    /// Its labels.
    #[serde(flatten)]
    pub label: Label,
    /// A keyed hash of its text. None for what only a plugin saw.
    pub hash: Option<String>,
    /// Each sink that the session has sent anything to since.
    pub went_to: Vec<String>,
}

impl Gate {
    pub(crate) fn steps(&self) -> Table<Vec<Step>> {
        self.store().table(keys::LINEAGE)
    }

    /// A session's data, oldest first.
    pub async fn lineage(&self, session: &SessionId) -> Result<Vec<Datum>> {
        self.store().settle().await?;
        let mut steps = Vec::new();
        for row in self.steps().rows(&format!("{session}:")).await? {
            steps.extend(row.value?);
        }
        steps.sort_by_key(|step| (step.position, step.time));

        let (mut data, mut went_to) = (Vec::new(), Vec::new());
        for Step { time, flow, .. } in steps.into_iter().rev() {
            match flow {
                Flow::Out { sink } => {
                    went_to.retain(|later| *later != sink);
                    went_to.insert(0, sink);
                }
                Flow::In { source, label, hash } => {
                    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or_default();
                    data.push(Datum { time, source, label, hash, went_to: went_to.clone() });
                }
            }
        }
        data.reverse();
        Ok(data)
    }
}
