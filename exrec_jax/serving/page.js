// IDs and review text reach the page only through textContent and value, so they are never read as markup.
// Addresses are relative, so the page also works under a proxy's path prefix.
const byId = (id) => document.getElementById(id);

async function call(address, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Check that `exrec serve` is still running.");
  });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server answered with status ${response.status}.`);
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function showError(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
}

function card(user, item, answer, info) {
  const article = byId("answer").content.cloneNode(true);
  const part = (name) => article.querySelector(`.${name}`);
  part("user").textContent = user;
  part("item").textContent = item;
  part("text").textContent = answer.text;
  part("rating").textContent =
    answer.rating === null ? "This model predicts no rating" : `Rating ${answer.rating.toFixed(1)} of ${info.rating_range[1]}`;
  part("quote").hidden = !answer.quote;
  part("cold-start").hidden = !answer.cold_start;
  part("evidence").append(...answer.evidence.map((textContent) => element("li", { textContent, dir: "auto" })));
  part("no-evidence").hidden = answer.evidence.length > 0;
  return article;
}

let newestQuestion = 0;

async function show(makeCards) {
  const question = ++newestQuestion;
  byId("answers").ariaBusy = "true";
  const [cards, error] = await makeCards().then((cards) => [cards, null], (error) => [[], error]);
  if (question !== newestQuestion) return;
  byId("answers").replaceChildren(...cards);
  byId("answers").ariaBusy = "false";
  showError(error);
}

async function explain(info) {
  const [user, item] = [byId("user").value, byId("item").value];
  const keywords = byId("keywords").value.split(/[\s,]+/).filter(Boolean);
  const rating = byId("rating").value === "" ? null : byId("rating").valueAsNumber;
  return [card(user, item, await call("v1/explain", { user, item, keywords, rating }), info)];
}

async function recommend(info) {
  const user = byId("user").value;
  const { recommendations } = await call("v1/recommend", { user });
  if (!recommendations.length) return [element("p", { textContent: "This user has reviewed every item." })];
  return recommendations.map((answer) => card(user, answer.item, answer, info));
}

// The server does the searching, so a picker holds a few IDs however many there are.
async function setUpPicker(kind) {
  const input = byId(kind);
  async function suggest() {
    const text = input.value;
    const ids = await call(`page/ids/${kind}?${new URLSearchParams({ text })}`).catch(() => []);
    if (input.value === text) input.list.replaceChildren(...ids.map((value) => element("option", { value })));
    return ids;
  }
  let pause;
  input.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(suggest, 100);
  });
  const [first = ""] = await suggest();
  if (document.activeElement !== input) input.value ||= first;
}

async function start() {
  const described = call("v1/info");
  byId("form").addEventListener("submit", (event) => {
    event.preventDefault();
    show(() => described.then(explain));
  });
  byId("recommend").addEventListener("click", () => {
    if (byId("user").reportValidity()) show(() => described.then(recommend));
  });
  const [info] = await Promise.all([described, setUpPicker("user"), setUpPicker("item")]);
  const [users, items] = [info.users, info.items].map((count) => count.toLocaleString("en"));
  byId("run").textContent = `${info.name}: ${users} users and ${items} items`;
  byId("synthetic").hidden = !info.synthetic;
  byId("no-keywords").hidden = info.follows_keywords;
  byId("rating-field").hidden = !info.follows_rating;
  byId("recommend").hidden = !info.predicts_rating;
}

start().catch(showError);
