// What each scene's controls do. A scene is one form in index.html, and an action is the value of
// the button that was pressed, "start" when the scene is first shown, or "change" for a slider or list.

/** @import { Contents, Lookup, Store } from "./api.js" */
/** @import { Child } from "./dom.js" */
import * as api from "./api.js";
import { counted, empty, keyTag, keyText, number, percent } from "./dom.js";
import { bestOf, rateChart, tenBits } from "./draw-filter.js";
import { falsePositive, savings, steps, withAndWithout } from "./draw-lookup.js";
import { closedFile, recovery, runsSideBySide, shareOf, tableColumn, tableFile, writePath } from "./draw-store.js";

/**
 * @typedef {object} Shown
 * @property {Child | Child[]} picture
 * @property {Child | Child[]} caption
 * @property {boolean} [answers] Whether the picture now answers the scene's question.
 * @property {number} [right] Which guess that is, where the store decides.
 * @property {Store} [store]
 */
/** @typedef {(action: string, form: HTMLFormElement) => Promise<Shown>} Scene */

const NAMES = `hedy joan dennis sophie grace ada alan donald radia leslie frances niklaus margaret
  claude karen burton tony lynn ken john kathleen jim anita fernando shafi`.split(/\s+/);
const FIRST_NAMES = ["barbara", "edsger"];
let added = FIRST_NAMES;

/** @type {Scene} */
async function hand(action, { key }) {
  const name = key.value;
  const names = action === "reset" ? FIRST_NAMES : action === "add" ? [...new Set([...added, name])] : added;
  const strangers = NAMES.filter((other) => !names.includes(other));
  const filter = await api.handFilter(names, action === "find" ? strangers : action === "ask" ? [name] : []);
  added = names;
  if (action === "add" || action === "reset") key.value = strangers[0] ?? "";
  const asked = filter.asked.find(({ maybe }) => maybe || action === "ask");
  const picture = tenBits(filter, asked);
  if (!asked) {
    const on = `${filter.bits.filter(Boolean).length} of ${filter.bits.length} bits are on.`;
    return { picture, caption: action === "find" ? `${on} No name on our list gets through: add another.` : on };
  }
  const answers = asked.maybe && !added.includes(asked.name);
  const verdict = answers ? "maybe, though it was never added. A false positive!"
    : asked.maybe ? "maybe, and it was added." : "certainly absent, as one of its bits is 0.";
  return { picture, caption: [keyTag(asked.name), `: ${verdict}`], answers };
}

/** The chart goes only as far as the learner has, so that it does not give the answer away. */
let mostHashes = 1;

/** @type {Scene} */
async function rates(action, form) {
  const sliders = [form.bits, form.items, form.hashes];
  if (action === "reset") for (const slider of sliders) slider.value = slider.defaultValue;
  if (action === "overfill") [form.bits.value, form.items.value] = [512, form.items.max];
  for (const slider of sliders) form[`${slider.name}-shown`].value = number(slider.valueAsNumber);
  const [bits, items, hashes] = sliders.map((slider) => slider.valueAsNumber);
  const all = await api.rates(bits, items);
  mostHashes = action === "reset" ? hashes : action === "overfill" ? all.length : Math.max(mostHashes, hashes);
  const answers = mostHashes > bestOf(all).hashes;
  const isFull = all[hashes - 1].measured > 0.99;
  return {
    picture: rateChart(all, hashes, mostHashes),
    caption: `${(bits / items).toFixed(1)} bits for each item. ` + (isFull
      ? "The filter is overfull, and says maybe to everything."
      : `It lets through ${percent(all[hashes - 1].measured)} of the items that it never saw.${answers || hashes === all.length ? "" : " Try more hashes."}`),
    answers,
  };
}

/** @type {(name: string, action: string, details?: object) => Promise<Store>} */
const act = (name, action, details) => api.act(name, action === "start" ? "look" : action, details);

/** @param {Store} store @returns {Contents} */
function contents({ open }) {
  if (!open) throw new Error("the store is closed");
  return open;
}

/** @type {Scene} */
async function write(action, { key }) {
  const store = await act("write", action, { key: key.value, count: 3 });
  const tables = contents(store).table_count;
  const writes = store.runs_by_write.length;
  const rest = tables ? `, the rest in ${counted(tables, "table")}` : "";
  const caption = writes
    ? `${counted(writes, "write")} so far: ${store.log.count} in the log${rest}.`
    : "An empty store. Each value is 300 bytes, so this tiny memtable soon fills.";
  return { picture: writePath(store), caption, answers: tables > 0 };
}

const NO_TABLES = { picture: empty("This store has no table yet."), caption: "“skipstone flush” makes one." };

/** @type {Scene} */
async function table(action, { file }) {
  if (action === "start") {
    const store = await act("read", action);
    const tables = contents(store).tables.toReversed();
    file.replaceChildren(...tables.map((table) => new Option(table.file)));
    if (!tables.length) return { ...NO_TABLES, store };
    return { picture: closedFile(tables[0]), caption: "Data, a filter and an index share these bytes.", store };
  }
  if (!file.value) return NO_TABLES;
  const store = await api.layout("read", file.value);
  const parts = store.result;
  const chosen = parts.find(({ offset }) => action === `part ${offset}`) ?? parts.find(({ label }) => label === "filter");
  const filterShare = shareOf(parts, "filter");
  return {
    picture: tableFile(parts, chosen ?? parts[0]),
    caption: chosen
      ? `${chosen.label === "data block" ? "Data blocks take" : `The ${chosen.label} part takes`} ${percent(shareOf(parts, chosen.label))} of ${file.value}.`
      : `${file.value} has no filter.`,
    answers: true,
    right: [0.02, 0.2].filter((share) => filterShare >= share).length,
    store,
  };
}

/** @param {Lookup} lookup */
const lookupCaption = ({ key, found, reads_on: on, reads_off: off }) =>
  [keyTag(key), ` is ${found ? "found" : "absent"}: ${counted(on, "block")} read with filters on, ${off} with them off.`];

/** @param {Store} store */
const missCaption = ({ tally }) =>
  `Filters have saved ${percent(tally.saved / (tally.reads_off || 1))} of the reads so far.`;

let storedTurn = 0;

/** @type {Scene} */
async function lookup(action, { key }) {
  let asked = key.value;
  if (action === "stored") {
    const ends = contents(await act("read", "look")).tables.flatMap((table) => [table.last, table.first]);
    if (!ends.length) return NO_TABLES;
    asked = ends[ends.length - 1 - (storedTurn++ % ends.length)];
    key.value = typeof asked === "string" ? asked : keyText(asked);
  }
  const traced = action === "get" || action === "stored" ? await api.get("read", asked) : null;
  const store = traced ?? (await act("read", action));
  return {
    picture: [savings(store.tally), steps(traced?.result ?? null, contents(store).tables)],
    caption: traced ? lookupCaption(traced.result) : action === "miss" ? missCaption(store) : "A look-up goes down this list.",
    answers: action === "miss" || traced?.result.found === false,
    store,
  };
}

/** @type {Scene} */
async function hunt(action) {
  if (action === "start") {
    const store = await act("hunt", action);
    const picture = tableColumn(contents(store));
    return { picture, caption: "Any of these tables’ filters may be the one that errs.", store };
  }
  const store = await api.hunt("hunt");
  const { tries = 0, found } = store.result;
  const caption = `The search took ${counted(tries, "key")}. The look-up still rightly answers “${found ? "found" : "absent"}”.`;
  return { picture: falsePositive(store.result), caption, answers: true, store };
}

/** @type {Scene} */
async function remove(action, { key }) {
  await act("delete", action, { key: key.value });
  const store = await api.get("delete", key.value);
  const { tombstone, found, in_memtable: inMemtable } = store.result;
  const state = tombstone ? " now has a tombstone in a table, and in that table’s filter."
    : found ? " has a value. Delete it." : inMemtable ? " has a tombstone in the memtable. Flush it." : " is not in this store.";
  return {
    picture: tombstone ? withAndWithout(store.result, tombstone) : writePath(store),
    caption: [keyTag(key.value), state],
    answers: Boolean(tombstone),
  };
}

/** @type {Scene} */
async function merge(action) {
  const tiered = await act("tiered", action, { count: 250 });
  const leveled = await act("leveled", action, { count: 250 });
  const writes = leveled.runs_by_write.length;
  return {
    picture: runsSideBySide([
      { name: "Tiered", history: tiered.runs_by_write, open: contents(tiered) },
      { name: "Leveled", history: leveled.runs_by_write, open: contents(leveled) },
    ]),
    caption: `${counted(writes, "write")} to each. The figures are read, write and space amplification: lower is better.`,
    answers: writes > 0,
  };
}

/** @type {Scene} */
async function recover(action) {
  const store = await act("recover", action, { count: 1 });
  const records = counted(store.log.count, "record");
  const caption = action === "open" ? `Reopened: ${records} replayed.`
    : store.open ? "These writes are in no table yet." : `Closed. Memory is gone, and the log still has ${records}.`;
  return { picture: recovery(store, action === "open"), caption, answers: action === "open" };
}

/** @type {Scene} */
async function sandbox(action, { key }) {
  const traced = action === "get" ? await api.get("sandbox", key.value) : action === "hunt" ? await api.hunt("sandbox") : null;
  const store = traced ?? (await act("sandbox", action, { key: key.value, count: 20 }));
  const { tables, runs } = contents(store);
  return {
    picture: [savings(store.tally), traced && steps(traced.result, tables), writePath(store)],
    caption: traced ? lookupCaption(traced.result) : action === "miss" ? missCaption(store) : `${counted(runs, "sorted run")}.`,
    store,
  };
}

/** @type {Record<string, Scene>} */
export const scenes = { hand, rates, write, table, lookup, hunt, delete: remove, merge, recover, sandbox };
