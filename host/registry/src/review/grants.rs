//! A manifest's grants, a line each.

use triggerfish_gate::AuditEvent;
use triggerfish_policy::{Level, Name, Senders, one_line};
use triggerfish_sandbox::{
    Capability, Configured, DeclaredService, Kind, Manifest, Method, Sandbox, SettingType, Tool,
};

/// All that a manifest asks for, in lines that change whenever what they stand for does.
pub(super) fn asks(sandbox: &Sandbox, manifest: &Manifest) -> Vec<String> {
    let services = manifest.services.iter().map(|(name, declared)| {
        let accepts = declared.accepts.map_or("the plugin's level", Level::name);
        format!("{}; accepts {accepts}", service_line(manifest, name, declared, &declared.url))
    });
    let defaults = (manifest
        .settings
        .iter()
        .filter(|(_, setting)| matches!(setting.kind, SettingType::Url | SettingType::Address)))
    .filter_map(|(name, setting)| {
        Some(format!("setting {name}, by default {}", setting.default.as_ref()?))
    });
    let tools = manifest.tools.iter().map(|(name, tool)| {
        let told = manifest
            .made_from
            .as_ref()
            .map(|_| format!(": {} {}", one_line(&tool.description), tool.parameters));
        format!("tool {}{}", tool_line(manifest, name, tool), told.unwrap_or_default())
    });
    let terms = [
        Some(format!("to be a {}", manifest.kind)),
        (manifest.state_mib > 1).then(|| format!("{} MiB of state", manifest.state_mib)),
        (manifest.kind == Kind::Plugin && !manifest.guards_state)
            .then(|| "state that outside content may replace".to_owned()),
        (manifest.senders == Some(Senders::Visitors))
            .then(|| "to take messages from anyone".to_owned()),
        manifest.clusters.then(|| "to be shared by a cluster".to_owned()),
    ];
    terms
        .into_iter()
        .flatten()
        .chain(capabilities(sandbox, manifest))
        .chain(services)
        .chain(streams(manifest))
        .chain(defaults)
        .chain(tools)
        .collect()
}

pub(super) fn tool_line(manifest: &Manifest, name: &Name, tool: &Tool) -> String {
    let services: Vec<_> =
        manifest.services.keys().filter(|service| tool.uses(service)).map(Name::as_str).collect();
    let reach = if services.is_empty() {
        "no network".to_owned()
    } else {
        format!("uses {}", services.join(", "))
    };
    let effect =
        if tool.has_effect(manifest) { "changes things" } else { "claims to change nothing" };
    let outside =
        if tool.returns_outside_content(manifest) { "returns" } else { "claims to return no" };
    let destination = if tool.destination.is_empty() {
        String::new()
    } else {
        format!("; goes to {}", tool.destination.join(", "))
    };
    let free = tool
        .free
        .as_ref()
        .map(|free| format!("; needs no approval if the user typed all but [{}]", free.join(", ")))
        .unwrap_or_default();
    format!("{name} ({reach}; {effect}; {outside} outside content{destination}{free})")
}

/// The audit record of an adapter whose traffic belongs to no session.
pub fn adapter_started(sandbox: &Sandbox, configured: &Configured) -> AuditEvent {
    let manifest = &configured.package.manifest;
    let services = configured.services.iter().filter_map(|service| {
        let line = service_line(
            manifest,
            &service.name,
            manifest.services.get(&service.name)?,
            service.url(),
        );
        Some(line + &service.secret.iter().map(|secret| format!(" ({secret})")).collect::<String>())
    });
    let streams = configured
        .streams
        .iter()
        .map(|stream| format!("stream {}: connections to {stream}", stream.name));
    let revealed = configured.revealed.values().map(|secret| format!("the secret {secret} itself"));
    let grants = capabilities(sandbox, manifest).into_iter().chain(services).chain(streams);
    AuditEvent::AdapterStarted {
        component: manifest.name.to_string(),
        digest: configured.package.digest.clone(),
        grants: grants.chain(revealed).collect(),
    }
}

pub(super) fn streams(manifest: &Manifest) -> impl Iterator<Item = String> {
    let streams = manifest.streams.iter().map(|(name, stream)| {
        one_line(&format!(
            "stream {name}: connections to {}{}, by default on port {}",
            stream.address,
            if stream.subdomains { " and any host under it" } else { "" },
            stream.default_port
        ))
    });
    let revealed = manifest.settings.iter().filter(|(_, setting)| setting.revealed);
    streams.chain(
        revealed.map(|(name, _)| {
            format!("the secret that `{name}` names, which it is given and can read")
        }),
    )
}

pub(super) fn capabilities(sandbox: &Sandbox, manifest: &Manifest) -> Vec<String> {
    let describe = |capability: &Capability| match capability {
        Capability::Directory => format!("files in storage/{} in the home", manifest.name),
        Capability::DataDirectory => {
            "files in data/ in the home, as any storage with this grant can".to_owned()
        }
        Capability::Terminal => "the terminal, where it speaks as the owner".to_owned(),
        Capability::Ability(grant) => sandbox.review_of(grant).unwrap_or(grant.as_str()).to_owned(),
    };
    let route = manifest.route.as_ref().map(|route| match &route.bearer {
        Some(setting) => {
            format!("a route on the gateway's address, for callers who bear `{setting}`")
        }
        None => "a route on the gateway's address, for any caller".to_owned(),
    });
    manifest.grants.iter().map(describe).chain(route).collect()
}

pub(super) fn service_line(
    manifest: &Manifest,
    name: &Name,
    declared: &DeclaredService,
    url: &str,
) -> String {
    let methods: Vec<_> = declared.methods.iter().copied().map(Method::as_str).collect();
    if declared.is_any_origin() {
        return format!(
            "service {name}: {} at any public address, with no credential",
            methods.join(", ")
        );
    }
    let secret = match declared.secret.as_slice() {
        settings @ [_, ..] => {
            let settings: Vec<_> = settings.iter().map(|setting| format!("`{setting}`")).collect();
            format!(", with {} in {}", settings.join(", "), declared.auth)
        }
        [] if manifest.kind == Kind::Plugin => {
            format!(
                ", with your `{}` connection, if any, in {}",
                declared.connection.as_ref().unwrap_or(name),
                declared.auth
            )
        }
        [] => String::new(),
    };
    let sign_in = declared.oauth.as_ref().map(|oauth| {
        let servers = oauth.urls().cloned().collect::<Vec<_>>().join(" and ");
        format!("; signs in at {servers}, for the scopes [{}]", oauth.scopes.join(" "))
    });
    one_line(&format!(
        "service {name}: {} under {url}{secret}{}",
        methods.join(", "),
        sign_in.unwrap_or_default()
    ))
}
