// Everything that the reader has chosen, as one state. The address holds all of it, so a view can
// be shared. The part after the # is never sent to a server.

import { about, PARTS, SWAPPABLE, targetVocabulary } from "./model.js";

/** @import { Task } from "../engine/experiments.js" */

/** What belongs to each sentence, at first our examples' and then the reader's too. */
const companions = new Map(about.examples.map(([text, other, reference]) => [text, { other, reference }]));

/** What starts afresh with each sentence. @param {string} text */
const fresh = (text) => ({
  text,
  forced: /** @type {number[]} */ ([]),
  swapped: /** @type {string[]} */ ([]),
  other: text,
  reference: "",
  beam_step: 0, // see `Opened`
  beam_node: 0,
});

const DEFAULTS = {
  ...fresh(""),
  stage: "cross",
  off: /** @type {string[]} */ ([]),
  steer: 0,
  word: 3, // the chosen source token
  step: 5, // the chosen target token
  side: 0, // whether a query or a key is chosen in an attention
  key: 0, // which key
  rows: 2, // whether embeddings, positions or their sums are shown
  layer: Math.max(about.config.encoder_layers, about.config.decoder_layers) - 1, // the last of either
  head: Math.min(3, about.config.heads), // 0 is the mean; in the bundled model, the third follows the words best
  temperature: 1,
  beam: 4,
  penalty: about.length_penalty,
  smoothing: 3,
  matches: 0, // the n-grams that are highlighted
};
/** @typedef {typeof DEFAULTS} State */
/** @typedef {{[Name in keyof State]: State[Name] extends number ? Name : never}[keyof State]} Numeric */

/** The least, the most and the step of a number. Any other is a place in a list. @type {Partial<Record<string, number[]>>} */
const RANGES = {
  temperature: [0.1, 3, 0.1],
  beam: [1, 8, 1],
  penalty: [0, Math.max(3, about.length_penalty), 0.1],
  steer: about.steering ? [-about.steering.most, about.steering.most, 0.05] : [0, 0, 1],
  side: [0, 1, 1],
  smoothing: [0, 3, 1],
  matches: [0, 4, 1],
};
/** @param {string} name */
export const rangeOf = (name) => RANGES[name] ?? [0, Infinity, 1];

/** The items of each list that make sense. @type {Record<string, (items: string[]) => unknown[]>} */
const LISTS = {
  off: (items) => PARTS.filter((part) => items.includes(part)),
  swapped: (items) => items.filter((item) => SWAPPABLE.includes(item.replace(/:\d+$/, ":"))),
  forced: (items) => items.map(Number).filter((id) => id in targetVocabulary.tokens),
};

/** The state of an address that names only a sentence. @param {string} text @returns {State} */
const plainly = (text) => {
  const [, other = text, reference = ""] = about.examples.find(([source]) => source === text) ?? [];
  return { ...DEFAULTS, text, other, reference };
};

/** What follows the # of an address. @param {string} url */
export const choicesIn = (url) => new URLSearchParams(new URL(url).hash.slice(1));

/** The state in an address. Whatever makes no sense there keeps its default. @param {string} url */
export const addressed = (url) => {
  const given = choicesIn(url);
  /** @type {(name: string, text: string, plain: unknown) => unknown} */
  const parse = (name, text, plain) => {
    if (Array.isArray(plain)) return LISTS[name](text.split(",").filter(Boolean));
    if (typeof plain === "string") return text;
    const [value, [least, most, step]] = [Number.parseFloat(text), rangeOf(name)];
    return value >= least && value <= most && (step < 1 || Number.isInteger(value)) ? value : plain;
  };
  return /** @type {State} */ (Object.fromEntries(Object.entries(plainly(given.get("text") ?? about.examples[0]?.[0] ?? ""))
    .map(([name, plain]) => [name, given.has(name) ? parse(name, `${given.get(name)}`, plain) : plain])));
};

export const state = addressed(location.href);

/** The address of this view. */
export const address = () => {
  const plain = new Map(Object.entries(plainly(state.text)));
  const chosen = Object.entries(state).filter(([name, value]) => ["text", "stage"].includes(name) || `${value}` !== `${plain.get(name)}`);
  return new URL(`#${new URLSearchParams(chosen.map(([name, value]) => [name, `${value}`]))}`, location.href).href;
};

let timer = 0;
/** Change the state, and soon the address: browsers ration its changes. @param {Partial<State>} changes */
export const remember = (changes) => {
  Object.assign(state, changes);
  dispatchEvent(new Event("remembered"));
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", address()), 150);
};

/** Change the state, and have the page draw itself again. @param {Partial<State>} changes */
export const change = (changes) => {
  remember(changes);
  dispatchEvent(new Event("statechange"));
};

/**
 * An object for an explorer to keep its choices in, whose every field is one of the state's.
 * @type {<Field extends string>(names: Record<Field, Numeric | (() => Numeric)>) => Record<Field, number>}
 */
export const linkedTo = (names) => Object.defineProperties(Object.create(null), Object.fromEntries(Object.entries(names).map(([field, name]) => {
  const own = /** @type {() => Numeric} */ (typeof name === "function" ? name : () => name);
  return [field, { get: () => state[own()], set: (/** @type {number} */ value) => value === state[own()] || remember({ [own()]: value }) }];
})));

/** The part of the state that the model reads. @returns {Task} */
export const task = () => {
  const { text, off, forced, other, swapped, steer } = state;
  return { text, off, forced, other, swapped, steer };
};

/** Take another sentence. The last one's reference is put by, for when it comes back. @param {string} text */
export const type = (text) => {
  companions.set(state.text, { other: state.other, reference: state.reference });
  change({ ...fresh(text), ...companions.get(text) });
};

/** Add an item to a list, or take it out. Nothing else changes. @type {(list: "off" | "swapped", item: string) => void} */
export const toggle = (list, item) =>
  change({ [list]: state[list].includes(item) ? state[list].filter((other) => other !== item) : [...state[list], item] });
