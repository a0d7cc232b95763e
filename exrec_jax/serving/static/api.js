// The key lasts as long as the tab. It is no cookie, so no other site can have the browser send it.
export const keepKey = (key) => sessionStorage.setItem("key", key);

export class KeyNeeded extends Error {}

// Addresses are relative, so the page also works under a proxy's path prefix.
async function call(route, options) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(route, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Error("The server does not answer. Check that exrec serve is still running.");
  });
  if (response.ok) return response.json();
  if (response.headers.get("WWW-Authenticate") === "Bearer") throw new KeyNeeded(key ? "That key is wrong." : "");
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered with status ${response.status}.`);
}

export const get = (route) => call(route, {});

export const post = (route, body) => call(route, { method: "POST", body: JSON.stringify(body) });

export const lookUp = (route, text = "") => post(`page/${route}`, { text });
