// Data that a view asks the server for, and asks for again as the pool changes.

import { get, pause, queryOf } from "./api.js";
import { useEffect, usePool, useRef, useState } from "./ui.js";

const LEAST_REST_MS = 250;
const RETRY_MS = 3000;

/**
 * Runs `load(signal, earlier)` for each `key`, and again for each `version`.
 * An answer is never shown under another key. Under another version it is shown, and not `fresh`.
 */
export function useLoad(key, version, load) {
  const [answer, setAnswer] = useState({});
  const wanted = useRef({});
  wanted.current.version = version;

  useEffect(() => {
    if (key === null) return;
    const stop = new AbortController();
    (async () => {
      let data;
      while (!stop.signal.aborted) {
        const [version, began] = [wanted.current.version, performance.now()];
        let problem = null;
        try {
          data = await load(stop.signal, data);
        } catch (error) {
          [data, problem] = [undefined, error];
        }
        if (stop.signal.aborted) return;
        setAnswer({ key, version, data, problem });
        const passing = problem && ![400, 404, 409].includes(problem.status);
        // It rests for as long as it worked, so that a busy pool leaves the server time.
        await pause(passing ? RETRY_MS : Math.max(LEAST_REST_MS, performance.now() - began));
        if (!passing && !stop.signal.aborted && wanted.current.version === version)
          await new Promise((resolve) => (wanted.current.wake = resolve));
      }
    })();
    return () => stop.abort();
  }, [key]);
  useEffect(() => wanted.current.wake?.(), [version]);

  return answer.key === key ? { ...answer, fresh: answer.version === version } : {};
}

/** A null path asks nothing. By default it is asked again whenever the pool on screen changes. */
export function useQuery(path, params = {}, version = undefined) {
  const pool = usePool();
  const key = path && `${path}?${queryOf(params)}`;
  return useLoad(key, version ?? pool?.position, (signal) => get(path, params, { signal }));
}

/** The `count` newest entries that match, up to the moment on screen, from the whole log. */
export function useEntries(filters, count, before = null) {
  const pool = usePool();
  const end = Math.min(before ?? Infinity, pool.past ? pool.position + 1 : Infinity);
  const fixed = end < Infinity;

  return useLoad(
    queryOf({ ...filters, count, end }),
    fixed ? 0 : pool.position,
    async (signal, earlier) => {
      const { last } = await get("log/extent", {}, { signal });
      const after = earlier?.upTo <= last ? earlier.upTo : 0;
      let [entries, next] = [[], Math.min(end, last + 1)];
      while (next !== null && entries.length <= count) {
        const asked = { ...filters, after, before: next, last: count + 1, brief: true };
        const page = await get("log", asked, { signal });
        [entries, next] = [[...entries, ...page.entries.reverse()], page.next];
      }
      if (after) entries.push(...earlier.entries);
      const more = entries.length > count || (after > 0 && earlier.more);
      return { entries: entries.slice(0, count), more, upTo: Math.min(end - 1, last) };
    },
  );
}
