use crate::spelling::spelled_enum;

spelled_enum! {
    /// How sensitive data is. The order of the variants is the order of the levels.
    #[derive(PartialOrd, Ord)]
    pub enum Level as "a level" {
        /// Anyone may see it.
        Public = "PUBLIC",
        /// For the household or the team.
        Internal = "INTERNAL",
        /// For those who need it.
        Confidential = "CONFIDENTIAL",
        /// Stays on the owner's own machines.
        Restricted = "RESTRICTED",
    }
}

impl Level {
    /// Whether data at this level may go to a place at `destination`.
    pub fn flows_to(self, destination: Level) -> bool {
        self <= destination
    }
}
