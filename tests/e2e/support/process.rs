//! A `triggerfish` process, while it runs and once it has ended.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Text, eventually};

type Captured = Arc<Mutex<Vec<u8>>>;

pub struct Running {
    child: Child,
    input: Option<Box<dyn Write>>,
    outputs: [Captured; 2],
    readers: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Finished {
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        Running::over(
            child,
            Box::new(stdin.unwrap()),
            [Box::new(stdout.unwrap()), Box::new(stderr.unwrap())],
        )
    }

    pub fn over(
        child: Child,
        input: Box<dyn Write>,
        sources: [Box<dyn Read + Send>; 2],
    ) -> Running {
        let outputs: [Captured; 2] = Default::default();
        let read = |(mut source, output): (Box<dyn Read + Send>, Captured)| {
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = source.read(&mut buffer) {
                    output.lock().unwrap().extend(&buffer[..length]);
                }
            })
        };
        let readers = sources.into_iter().zip(outputs.clone()).map(read).collect();
        Running { child, input: Some(input), outputs, readers }
    }

    /// A process that has already failed does not read, and its exit says why.
    pub fn write(&mut self, text: &str) {
        self.input.as_mut().unwrap().write_all(text.as_bytes()).ok();
    }

    fn texts(&self) -> [String; 2] {
        self.outputs
            .each_ref()
            .map(|output| String::from_utf8_lossy(&output.lock().unwrap()).into_owned())
    }

    pub fn output(&self) -> String {
        self.texts().concat()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_for_many(1, text);
    }

    #[track_caller]
    pub fn wait_for_many(&self, times: usize, text: &str) {
        let look = || {
            let has_ended = !self.is_running();
            let is_there = self.output().matches(text).count() >= times;
            assert!(is_there || !has_ended, "it ended without {text:?}:\n{}", self.output());
            is_there.then_some(())
        };
        eventually(|| format!("{text:?} is not in:\n{}", self.output()), look);
    }

    pub fn is_running(&self) -> bool {
        !self.readers.iter().all(JoinHandle::is_finished)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ends its input, and waits for it.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.input = None;
        let has_ended = || (!self.is_running()).then_some(());
        eventually(|| format!("it is still running:\n{}", self.output()), has_ended);
        let [stdout, stderr] = self.texts();
        stderr.lacks("panicked");
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

/// With SIGKILL, so dropping one is also how a test cuts the power.
impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Finished {
    /// Standard output, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The last thing that a tool emitted.
    #[track_caller]
    pub fn payload(self) -> Value {
        self.json()["data"].as_array().unwrap().last().unwrap()["payload"].clone()
    }

    /// Both outputs, if it failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_eq!(self.code, Some(1), "{}", self.all());
        self.all()
    }

    /// The message, if it failed with one line on standard error and nothing else.
    #[track_caller]
    pub fn one_error(self) -> String {
        assert_eq!((self.stdout.as_str(), self.stderr.lines().count()), ("", 1), "{}", self.stderr);
        assert!(self.stderr.starts_with("error: "), "{}", self.stderr);
        self.failed()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
