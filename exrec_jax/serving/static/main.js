// Keeps the form, the address and the answer in step. Every question goes through the address.
import { get, keepKey, KeyNeeded, lookUp } from "./api.js";
import { addressOf, byId, counted, element } from "./dom.js";
import { Picker } from "./picker.js";
import * as places from "./places.js";
import { VIEWS } from "./views.js";

const pickers = { user: new Picker("user"), item: new Picker("item") };
const edited = new Set(); // The fields that were typed in since the last question, whose answer must not reset them.
let view = "recommend";
let newestQuestion = 0;

function typed() {
  const given = (id) => (byId(id).disabled ? "" : byId(id).value);
  return { view, user: pickers.user.value, item: pickers.item.value, keywords: given("keywords"), rating: given("rating") };
}

function ask(question) {
  if (addressOf(question) !== location.hash) history.pushState(null, "", addressOf(question));
  return answer({ afresh: true });
}

// A field is either followed, or hidden, or switched off with the reason: none is ignored without a word.
function layOutForm(run) {
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  for (const field of document.querySelectorAll("#form .field")) {
    field.hidden = field.querySelector("input").disabled = !field.dataset.views.includes(view);
  }
  const follows = { keywords: view === "recommend" ? run.grounded : run.follows_keywords, rating: run.follows_rating };
  const hints = { keywords: "Any words", rating: run.rating_range.join(" to ") };
  for (const id of ["keywords", "rating"]) {
    byId(id).disabled ||= !follows[id];
    byId(id).placeholder = follows[id] ? hints[id] : "This model cannot use it";
  }
  [byId("rating").min, byId("rating").max] = run.rating_range;
  byId("user").required = VIEWS[view].drawn.includes("user");
  byId("user").placeholder = byId("user").required ? "Search by ID" : "Optional; search by ID";
  byId("keywords-label").textContent = VIEWS[view].keywords;
  byId("ask").textContent = VIEWS[view].ask;
  byId("any").textContent = VIEWS[view].any;
  byId("run").textContent = `${run.name}, run ${run.id}: ${counted(run.users, "customer")} and ${counted(run.items, "product")}`;
  byId("synthetic").hidden = !run.synthetic;
}

// Returns null if a newer question has come meanwhile.
async function find(isNewest, afresh) {
  const question = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const asked = Object.hasOwn(VIEWS, question.view) ? question.view : "recommend";
  const identify = async (side) => {
    const text = question[side] ?? ((VIEWS[asked].drawn.includes(side) && (await lookUp(`any/${side}`))?.id) || "");
    return [side, await lookUp(`identify/${side}`, text)];
  };
  edited.clear();
  // The run is asked for each time, since the server may have taken up another.
  const [run, ...names] = await Promise.all([get("v1/info"), ...VIEWS[asked].sides.map(identify)]);
  if (!isNewest()) return null;
  view = asked;
  layOutForm(run);
  for (const [side, name] of names) {
    question[side] = name.id;
    if (!edited.has(side)) pickers[side].show(name);
  }
  for (const id of ["keywords", "rating"]) {
    if (byId(id).disabled || !question[id]) question[id] = "";
    if (!edited.has(id)) byId(id).value = question[id];
  }
  question.view = view;
  const entry = places.entry();
  history.replaceState({ entry }, "", addressOf(question));
  const earlier = !afresh && places.recall(entry, run);
  if (earlier) return earlier;
  const { content, summary } = await VIEWS[view].show(question, run, Object.fromEntries(names));
  return { node: element("div", content), summary, entry, run: run.id };
}

function setBusy(busy, status) {
  byId("answers").ariaBusy = String(busy);
  byId("status").classList.toggle("busy", busy);
  byId("status").textContent = status;
}

async function answer({ afresh = false } = {}) {
  const number = ++newestQuestion;
  const isNewest = () => number === newestQuestion;
  Object.values(pickers).forEach((picker) => picker.close());
  places.leave();
  setBusy(true, "Working…");
  const found = await find(isNewest, afresh).catch((error) => ({ node: element("div"), summary: "", error }));
  if (!isNewest()) return;
  byId("error").textContent = found.error?.message ?? "";
  byId("error").hidden = !found.error?.message;
  byId("form").hidden = found.error instanceof KeyNeeded;
  byId("unlock").hidden = !byId("form").hidden;
  setBusy(false, found.summary);
  places.show(found);
  byId("key").focus(); // It takes the focus only while it shows.
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  keepKey(byId("key").value.trim());
  event.target.reset();
  answer();
});
byId("form").addEventListener("input", (event) => edited.add(event.target.id));
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask(typed());
});
byId("any").addEventListener("click", () => ask({ ...typed(), [VIEWS[view].sides.at(-1)]: "" }));
for (const tab of document.querySelectorAll("nav a")) {
  tab.addEventListener("click", (event) => {
    event.preventDefault();
    ask({ ...typed(), view: tab.dataset.view });
  });
}
addEventListener("hashchange", () => answer());
answer();
