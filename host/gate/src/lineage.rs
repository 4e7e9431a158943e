//! What came into a session, and where the session sent anything afterwards.
//!
//! A model may put any of what it has read into all that it writes, so every later output follows
//! from a datum.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use triggerfish_policy::{Label, SessionId, SideReason, Timestamp};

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
    Side(SideSession),
}

/// A side session, in host-generated text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SideSession {
    /// Its id in the audit.
    pub id: SessionId,
    /// When it began.
    pub started: Timestamp,
    /// Why.
    pub reason: SideReason,
    /// The tool that it was started for.
    pub tool: String,
    /// Its taint.
    pub label: Label,
    /// Each sink that it sent anything to.
    pub sent_to: Vec<String>,
}

impl std::fmt::Display for SideSession {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let SideSession { id, reason, tool, label, .. } = self;
        write!(
            formatter,
            "Side session {id:.8} ({label}) was started for `{tool}`, because {reason}."
        )
    }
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
    /// Each sink that the session, or a side session that could see it, has sent anything to since.
    pub went_to: Vec<String>,
}

/// What a session has read, and its side sessions. Both are oldest first.
#[derive(Default)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub struct Lineage {
    pub data: Vec<Datum>,
    pub side_sessions: Vec<SideSession>,
}

impl Gate {
    pub(crate) fn steps(&self) -> Table<Vec<Step>> {
        self.store().table(keys::LINEAGE)
    }

    /// A stored session's lineage.
    pub async fn lineage(&self, session: &SessionId) -> Result<Lineage> {
        self.store().settle().await?;
        let mut steps = Vec::new();
        for row in self.steps().rows(&format!("{session}:")).await? {
            steps.extend(row.value?);
        }
        steps.sort_by_key(|step| (step.position, step.time));

        let (mut lineage, mut went_to) = (Lineage::default(), Vec::new());
        // What later side sessions sent to, each with that session's label.
        let (mut side_sinks, mut seen) = (Vec::<(String, Label)>::new(), HashSet::new());
        for Step { time, flow, .. } in steps.into_iter().rev() {
            match flow {
                Flow::Out { sink } => {
                    went_to.retain(|later| *later != sink);
                    went_to.insert(0, sink);
                }
                Flow::Side(side) if seen.insert(side.id.clone()) => {
                    for sent in side.sent_to.iter().map(|sink| (sink.clone(), side.label)) {
                        side_sinks.retain(|later| *later != sent);
                        side_sinks.insert(0, sent);
                    }
                    lineage.side_sessions.push(side);
                }
                Flow::Side(_) => {}
                Flow::In { source, label, hash } => {
                    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or_default();
                    let mut went_to = went_to.clone();
                    for (sink, _) in side_sinks.iter().filter(|(_, side)| side.covers(label)) {
                        if !went_to.contains(sink) {
                            went_to.push(sink.clone());
                        }
                    }
                    lineage.data.push(Datum { time, source, label, hash, went_to });
                }
            }
        }
        lineage.data.reverse();
        lineage.side_sessions.sort_by_key(|side| side.started);
        Ok(lineage)
    }
}
