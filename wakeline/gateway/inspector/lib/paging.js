// Reads a list with one row to spare, so that it is known whether more follow.

import { get } from "./api.js";

/** For the lists whose `limit` counts sessions, each of which may have several rows. */
export async function firstSessions(path, count) {
  const rows = await get(path, { limit: count + 1 });
  const spare = [...new Set(rows.map((row) => row.session))][count];
  return { rows: rows.filter((row) => row.session !== spare), hasMore: spare !== undefined };
}
