// oidc-provider on the given loopback port, with its own sign-in pages. /grants lists the token
// requests that it has granted, and /expire ends every access token early.
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const client = {
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/callback"],
  grant_types: [
    "authorization_code",
    "refresh_token",
    "urn:ietf:params:oauth:grant-type:device_code",
  ],
};
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { ...client, client_id: "public", token_endpoint_auth_method: "none" },
    {
      ...client,
      client_id: "private",
      client_secret: "a secret+/:%",
      token_endpoint_auth_method: "client_secret_basic",
    },
  ],
  features: { deviceFlow: { enabled: true } },
  pkce: { required: () => true },
  // Using a refresh token twice then revokes the whole grant.
  rotateRefreshToken: true,
});

const [grants, issued] = [[], []];
provider.on("grant.success", ({ oidc }) => grants.push(oidc.params));
provider.on("access_token.saved", (token) => issued.push(token));
provider.use(async (context, next) => {
  if (context.path === "/grants") context.body = grants;
  else if (context.path === "/expire")
    context.body = await Promise.all(issued.splice(0).map((token) => token.destroy()));
  else await next();
});
provider.listen(port, "127.0.0.1");
