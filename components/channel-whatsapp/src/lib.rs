//! A WhatsApp business number. Messages come to a signed webhook, and go by the Cloud API.

mod errors;
mod events;
mod listener;
mod markup;
mod recipient;
mod sender;
mod verification;

struct WhatsApp;

#[derive(serde::Deserialize)]
struct Settings {
    phone_number_id: String,
}

triggerfish_sdk::export_channel!(WhatsApp);
