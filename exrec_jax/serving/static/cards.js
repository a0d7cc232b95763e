// How an answer and a review are shown. Each statement here must follow from the fields that it is made of.
import { counted, element, written } from "./dom.js";
import { noteList, number, productLink, quoted, source } from "./marks.js";

const DECLINED = {
  no_reviews: "There is no usable review.",
  no_support: "The reviews do not support one.",
};

const flag = (kind, text) => element(`span.flag.${kind}`, text);

function backing({ backers, disputers, aspect }) {
  if (!aspect) return null;
  const against = disputers > 0 && `; ${counted(disputers, "takes", "take")} the opposite one`;
  const count = element("strong", counted(backers, "reviewer takes", "reviewers take"));
  return element("p.backers", count, " this view of ", element("bdi.aspect", aspect), against, ".");
}

function sourceOf(text, answer, run) {
  const found = answer.sources[answer.evidence.indexOf(text)];
  return found && source(found, run);
}

function evidence(answer, run) {
  const others = answer.evidence.filter((other) => other !== answer.display);
  if (!others.length) return null;
  const rows = others.map((text) => element("li", quoted(text), sourceOf(text, answer, run)));
  return element("div.evidence", element("p.note", answer.quote ? "Other reviewers wrote" : "Reviewers wrote"), element("ul", rows));
}

function origin(answer, run) {
  if (!answer.checked) return [flag("warning", "Written by the model, unchecked")];
  if (answer.quote) return [flag("quote", "A reviewer's own words"), sourceOf(answer.display, answer, run)];
  return [flag("checked", "Written by a model, checked against reviews")];
}

function reason(answer, run) {
  // A network writes a sentence even for a product that it never saw.
  const declined = answer.declined ?? (answer.new_item ? "no_reviews" : null);
  if (declined) return [element("p.declined", element("strong", "No explanation. "), DECLINED[declined])];
  return [
    element("p.sentence", answer.quote ? quoted(answer.display) : written(answer.display)),
    element("p.marks", origin(answer, run)),
    backing(answer),
    evidence(answer, run),
    answer.user_evidence && element("p.own", "This reason was chosen because they wrote ", quoted(answer.user_evidence)),
  ];
}

function caveat({ caveat: text, caveat_backers: backers }) {
  return text && element("p.caveat", element("strong", `A complaint that ${counted(backers, "reviewer makes", "reviewers make")}: `), quoted(text));
}

function ratings(answer, run, typed) {
  const top = number(run.rating_range[1]);
  const predicted = answer.predicted_rating !== null && !answer.new_item;
  return element(
    "p.marks.ratings",
    typed !== null && flag("typed", `Rating you typed: ${number(typed)} of ${top}`),
    predicted && flag("predicted", `Predicted rating${answer.new_user ? " for a new customer" : ""}: ${answer.predicted_rating.toFixed(1)} of ${top}`),
  );
}

function because(offer) {
  if (offer.popular) return element("p.because", flag("popular", "Popular product"), " Not chosen from this customer's history.");
  if (!offer.because.length) return element("p.because", "Chosen from this customer's history, though not from a product that they rated highly.");
  return element("div.because", "Because they bought or liked", element("ul", offer.because.map((liked) => element("li", productLink(liked)))));
}

const heading = (product, ratingFlags) => element("div.heading", element("h3", productLink(product)), ratingFlags);

export function offerCard(offer, run, sharedNotes) {
  const notes = offer.notes.filter((note) => !sharedNotes.includes(note));
  return element("li.card", heading(offer, ratings(offer, run, null)), reason(offer, run), caveat(offer), noteList(notes), because(offer));
}

export function similarCard(offer, run) {
  const said = offer.declined ? element("p.note", offer.new_item ? "Not yet reviewed." : "No review to quote.") : reason({ ...offer, evidence: offer.evidence.slice(0, 1) }, run);
  return element("li.card", heading(offer), said, caveat(offer));
}

export function explanationCard(answer, item, run, typed) {
  const top = heading({ item, title: answer.title }, ratings(answer, run, typed));
  return element("article.card", top, reason(answer, run), caveat(answer), noteList(answer.notes));
}

export function reviewRow(review, run) {
  const date = review.time === null ? null : 1000 * review.time;
  return element("li", productLink(review), source({ rating: review.rating, date }, run), review.wrote && quoted(review.wrote));
}
