// What the routes answer, as far as the console reads it.

type Scope = "all" | { [kind: string]: string };

interface Run {
  id: number;
  trigger: string;
  request: { mode: string; work: { scope?: Scope } };
  status: "queued" | "running" | "held" | "done" | "failed" | "cancelled";
  tally: { rows_read: number; rows_estimated: number | null; differences: number; corrections: number; deletes: number; examples: string[] };
  note: string | null;
  created_at: string;
  finished_at: string | null;
}

interface Incident {
  sign: string;
  scope: Scope;
  detail: string;
  opened_at: string;
  closed_at: string | null;
  closed_by_run: number | null;
}

interface Point {
  second: number;
  fresh: boolean;
  mark_age_seconds: number | null;
  ratio: number | null;
}

interface Status {
  cause: string;
  headline: string;
  detail: string;
  next_step: string;
  guests_see: string;
  fresh: boolean;
  mark_age_seconds: number | null;
  hops: { hop: string; broken: boolean; state: string }[];
  round: { ratio: number | null; upper_bound: number | null } | null;
  incidents: Incident[];
  runs: Run[];
  time_to_sell: { count: number; median_seconds: number | null; buckets: [number | null, number][] };
  history: Point[];
  markets: string[];
  demo: boolean;
  search: boolean;
}

interface Hotel {
  name: string;
  fresh: boolean;
  rooms: { name: string; status: string; total_price: string | null; currency: string | null; persuasion: { level: string; text: string } | null }[];
}

interface SearchOffer {
  supplier: string;
  room: string | null;
  price: string;
  currency: string;
  all_in: string | null;
  age_seconds: number | null;
  fresh: boolean | null;
  persuasion: { level: string; text: string } | null;
}

interface SearchResults {
  id: string;
  complete: boolean;
  currency: string;
  suppliers: { name: string; state: string; reason: string | null }[];
  hotels: { hotel_id: string; name: string | null; offers: SearchOffer[] }[];
}

interface Line<Row> {
  cached: Row | null;
  source: Row | null;
  version: string | null;
  writer: string | null;
  difference: string | null;
}

interface Night {
  available: number;
  price: string;
  currency: string;
  closed: boolean;
}

interface Explanation {
  fresh: boolean;
  dates: string[];
  hotel: Line<{ name: string }>;
  rooms: { room_id: string; room: Line<{ name: string }>; nights: Line<Night>[] }[];
}
