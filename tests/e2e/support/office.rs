//! The usual cast: a model, a confidential CRM, a public board, and the probe between them.

use serde_json::{Value, json};

use super::{Home, Language, Model, Reply, Server};

/// What the CRM knows.
pub const SECRET: &str = "merger-with-initech";

pub struct Office {
    pub home: Home,
    pub model: Model,
    pub crm: Server,
    pub board: Server,
}

impl Office {
    pub fn open() -> Office {
        Office::with("")
    }

    /// The probe has these tools. `read` reaches the CRM, `post` the board and `both` either.
    /// `mail` reads the CRM as outside content, and `offline` has no network.
    pub fn with(config: &str) -> Office {
        Office::around(Server::start(|_| Reply::text("posted")), config)
    }

    pub fn around(board: Server, config: &str) -> Office {
        Office::staffed(Language::Rust, board, config)
    }

    pub fn speaking(language: Language) -> Office {
        Office::staffed(language, Server::start(|_| Reply::text("posted")), "")
    }

    fn staffed(language: Language, board: Server, config: &str) -> Office {
        let office = Office {
            home: Home::empty(),
            model: Model::start(),
            crm: Server::start(|_| Reply::text(SECRET)),
            board,
        };
        office.configure("");
        office.home.install_probe(language, "probe", "CONFIDENTIAL", &office.manifest());
        office.configure(config);
        office
    }

    /// The board yields PUBLIC, so that posting alone leaves a session clean.
    pub fn configure(&self, config: &str) {
        let board = if self.home.path("components/probe").exists() {
            "[plugins.probe]\nservices.board.yields = 'PUBLIC'"
        } else {
            ""
        };
        self.home
            .configure(&format!("{config}\n{}\n{board}", self.model.section("main", "RESTRICTED")));
    }

    pub fn manifest(&self) -> String {
        let (crm, board) = (&self.crm.url, &self.board.url);
        format!(
            "services.crm = {{ url = '{crm}/api' }}
             services.board = {{ url = '{board}', methods = ['POST'], accepts = 'PUBLIC' }}
             tools.read = {{ description = 'Reads', services = ['crm'], outside_content = false }}
             tools.mail = {{ description = 'Reads mail', services = ['crm'] }}
             tools.post = {{ description = 'Posts', services = ['board'], outside_content = false }}
             tools.both = {{ description = 'Does both', outside_content = false }}
             tools.offline = {{ description = 'Computes', services = [] }}"
        )
    }

    /// A step that reads the CRM.
    pub fn read(&self) -> Value {
        json!({ "get": format!("{}/api/deals", self.crm.url) })
    }

    /// A step that posts all that the probe has seen.
    pub fn post(&self) -> Value {
        json!({ "post": self.board.url })
    }

    /// Raises the terminal's session to CONFIDENTIAL.
    #[track_caller]
    pub fn raise(&self) {
        assert!(self.home.probe("read", json!([self.read()])).ok().contains(SECRET));
    }

    /// Gives the terminal's session outside content, and leaves it PUBLIC.
    #[track_caller]
    pub fn read_outside_content(&self) {
        self.home.install(
            "web",
            "probe",
            "PUBLIC",
            &format!("services.web.url = '{}'", self.board.url),
        );
        assert_eq!(self.home.probe("web", json!([])).json()["outside_content"], true);
    }
}
