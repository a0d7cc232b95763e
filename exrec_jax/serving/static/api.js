// Addresses are relative, so the page also works under a proxy's path prefix.
export async function post(route, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, options).catch(() => {
    throw new Error("The server does not answer. Check that exrec serve is still running.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered with status ${response.status}.`);
}

export const lookUp = (route, text = "") => post(`page/${route}`, { text });
