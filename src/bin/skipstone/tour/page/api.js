// The server's routes, and the shapes that views.rs and filters.rs give.

/** @typedef {string | number[]} Key Text, or bytes that aren't UTF-8. */
/** @typedef {{ name: string, positions: number[], maybe: boolean }} Name */
/** @typedef {{ bits: boolean[], added: Name[], asked: Name[] }} HandFilter */
/** @typedef {{ hashes: number, measured: number, predicted: number, fill: number }} Rate */
/** @typedef {{ run: number, file: string, bytes: number, keys: number, first: Key, last: Key }} Table */
/** @typedef {{ lookups: number, reads_off: number, reads_on: number, saved: number }} Tally */

/**
 * @typedef {object} Part A part of a table's file, or `count` neighbours of one kind.
 * @property {string} label
 * @property {number} count
 * @property {boolean} damaged
 * @property {number} offset
 * @property {number} bytes
 * @property {string} note
 * @property {number[]} start Its first bytes.
 */

/**
 * @typedef {object} Contents What an open store holds.
 * @property {{ key: Key, sequence: number, tombstone: boolean }[]} memtable
 * @property {boolean} memtable_has_more
 * @property {number} memtable_bytes
 * @property {number | null} capacity
 * @property {Table[]} tables
 * @property {number} table_count
 * @property {number} runs
 * @property {number | null} write_amplification
 * @property {number | null} space_amplification
 */

/**
 * @typedef {object} Step One table in a look-up.
 * @property {string} file
 * @property {Key} first
 * @property {Key} last
 * @property {string} on The outcome with filters on.
 * @property {string} off
 * @property {boolean} tombstone
 * @property {{ bit: number, set: boolean }[]} probes
 * @property {{ offset: number, bytes: number } | null} block
 */

/**
 * @typedef {object} Blame A filter's line, and the keys that set the bits that were probed in it.
 * @property {string} file
 * @property {number} file_bytes
 * @property {number} line_start
 * @property {boolean[]} line
 * @property {{ bit: number, keys: Key[] }[]} probes
 * @property {string | null} [hides] The table whose value a tombstone hides.
 */

/**
 * @typedef {object} Lookup
 * @property {Key} key
 * @property {boolean} found
 * @property {boolean} in_memtable
 * @property {Step[]} steps
 * @property {number} reads_on
 * @property {number} reads_off
 * @property {Blame | null} [false_positive] Only in lesson 5.
 * @property {Blame | null} [tombstone] Only in lesson 6.
 * @property {number} [tries]
 */

/**
 * @template [Result=unknown]
 * @typedef {object} Store
 * @property {string | null} own The folder, if the store is the user's.
 * @property {{ file: string, count: number, records: string[] }} log
 * @property {Contents | null} open
 * @property {number[]} runs_by_write
 * @property {Tally} tally
 * @property {Result} result
 */

/** @param {string} route @param {object} body */
async function post(route, body) {
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("the tour has stopped; run “skipstone tour” again");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @type {(added: string[], asked: string[]) => Promise<HandFilter>} */
export const handFilter = (added, asked) => post("filter", { added, asked });

/** @type {(bits: number, items: number) => Promise<Rate[]>} */
export const rates = (bits, items) => post("rates", { bits, items });

/** @type {(store: string, action: string, details?: object) => Promise<Store>} */
export const act = (store, action, details) => post(`store/${store}`, { do: action, ...details });

/** @type {(store: string, key: Key) => Promise<Store<Lookup>>} */
export const get = (store, key) => post(`store/${store}`, { do: "get", key });

/** @type {(store: string) => Promise<Store<Lookup>>} */
export const hunt = (store) => post(`store/${store}`, { do: "hunt" });

/** @type {(store: string, file: string) => Promise<Store<Part[]>>} */
export const layout = (store, file) => post(`store/${store}`, { do: "layout", file });
