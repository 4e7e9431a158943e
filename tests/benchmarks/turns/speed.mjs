// What a turn costs in an empty home, beside the model called directly.

import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { converse } from "./driver.mjs";
import {
  bytesEach,
  cpuEach,
  figure,
  interleave,
  median,
  p99,
  perSecond,
  quantile,
  ratioAtLeast,
  ratioAtMost,
  under,
} from "./figures.mjs";
import { calling, echoCode, execute, Gateway } from "./rig.mjs";

const TYPESCRIPT = `export async function execute(sdk: any) {
  sdk.emitData({ classification: "PUBLIC", payload: sdk.arguments, source: "echo" });
  return { success: true };
}`;
const PYTHON = `async def execute(sdk):
    sdk.emit_data({"classification": "PUBLIC", "payload": sdk.arguments, "source": "echo"})
    return {"success": True}`;

async function fromFreshDriver({ url, remembers }, options) {
  const script = path.join(import.meta.dirname, "fresh-driver.mjs");
  const order = JSON.stringify([{ url, remembers }, options]);
  return JSON.parse((await execute(process.execPath, [script, order])).stdout);
}

/** The least that a commit can cost on this disk. */
function syncMilliseconds(folder) {
  const [file, page] = [fs.openSync(path.join(folder, "synced"), "w"), Buffer.alloc(4096, 1)];
  const times = Array.from({ length: 101 }, () => {
    const began = performance.now();
    fs.writeSync(file, page, 0, page.length, 0);
    fs.fdatasyncSync(file);
    return performance.now() - began;
  });
  fs.closeSync(file);
  return median({ times });
}

async function turns(bench) {
  const { model, sizes } = bench;
  const { rounds, length, crowd, longLength } = sizes;
  const gateway = new Gateway(bench);
  // Compiling takes memory that a start with the cache warm does not.
  await gateway.restart();
  await gateway.start();
  await sleep(sizes.settleMs);
  const idle = gateway.megabytes();
  await gateway.stop();
  // The kernel caches a file that was just written in larger pieces, and maps each piece whole.
  await execute("dd", [`if=${bench.binary}`, "iflag=nocache", "count=0"]);
  await gateway.start();
  await sleep(sizes.settleMs);
  const [reread, own] = [gateway.megabytes(), gateway.megabytes("RssAnon")];

  const alone = { sessions: sizes.conversations, turns: length };
  const together = { sessions: crowd, atOnce: crowd, turns: length };
  const warm = (options) => ({
    direct: () => converse(model, options),
    gateway: () => gateway.round(options),
  });
  const fresh = (options) => ({
    direct: () => fromFreshDriver(model, options),
    gateway: () => fromFreshDriver(gateway, options),
  });
  await converse(model, { ...together, sessions: crowd * rounds });
  await interleave(1, warm(together));
  await interleave(1, warm(alone));

  const one = await interleave(rounds * 2, warm(alone));
  const many = await interleave(rounds, warm(together));
  const oneFresh = await interleave(rounds, fresh(alone));
  const manyFresh = await interleave(Math.ceil(rounds / 2), fresh(together));
  await converse(gateway, { name: "long", turns: longLength - length });
  const long = await gateway.round({ name: "long", earlier: longLength - length, turns: length });
  await sleep(sizes.settleMs);
  const loaded = gateway.megabytes();
  await gateway.stop();

  const beside = (what, pair, measure, unit, target) =>
    figure(what, measure(pair.gateway), unit, {
      against: ["direct", measure(pair.direct)],
      target,
    });
  const [latency, rate] = ["One session, median turn", `${crowd} sessions, turns a second`];
  const late = `turns ${longLength - length + 1} to ${longLength}`;
  const early = (measure) => ({ against: [`turns 1 to ${length}`, measure(one.gateway)] });
  return {
    median: beside(latency, one, median, "ms", ratioAtMost(6)),
    medianFresh: beside(`${latency}, fresh driver`, oneFresh, median, "ms", ratioAtMost(6)),
    p99: beside("One session, p99 turn", one, p99, "ms"),
    rate: beside(rate, many, perSecond, "", ratioAtLeast(0.2)),
    rateFresh: beside(`${rate}, fresh driver`, manyFresh, perSecond, "", ratioAtLeast(0.2)),
    p99Many: beside(`${crowd} sessions, p99 turn`, many, p99, "ms"),
    cpu: figure("One session, CPU time a turn", cpuEach(one.gateway), "ms"),
    cpuMany: figure(`${crowd} sessions, CPU time a turn`, cpuEach(many.gateway), "ms"),
    bytes: figure(`Sent to the model, mean of turns 1 to ${length}`, bytesEach(one.gateway), "B"),
    bytesLong: figure(`Sent to the model, mean of ${late}`, bytesEach(long), "B", early(bytesEach)),
    medianLong: figure(`One session, median of ${late}`, median(long), "ms", early(median)),
    idle: figure("Idle memory, the binary as it was found", idle, "MB", { target: under(30) }),
    reread: figure("Idle memory, the binary read from disk", reread, "MB", { target: under(30) }),
    own: figure("Of that, anonymous", own, "MB"),
    loaded: figure("Idle memory, after the load", loaded, "MB", { against: ["before", reread] }),
    sync: figure("The disk: one page written and synced", syncMilliseconds(bench.scratch), "ms"),
  };
}

async function start(bench) {
  const gateway = new Gateway(bench);
  await gateway.restart();
  const { bare, serve } = await interleave(bench.sizes.starts, {
    async bare() {
      const began = performance.now();
      await execute(bench.binary, ["--version"]);
      return { times: [performance.now() - began] };
    },
    serve: () => gateway.restart(),
  });
  const against = ["`--version`", median(bare)];
  return {
    ready: figure("Start until the route answers", median(serve), "ms", {
      against,
      target: under(50),
    }),
    firstTurn: figure("Start until a turn is answered", quantile(serve.firstTurn, 0.5), "ms", {
      against,
    }),
  };
}

async function plugins(bench) {
  const gateway = new Gateway(bench);
  await gateway.install("rust", "echo.wasm", echoCode());
  await gateway.install("typescript", "plugin.ts", TYPESCRIPT);
  await gateway.install("python", "plugin.py", PYTHON);
  await gateway.start();
  const saying = (say) => () => converse(gateway, { turns: bench.sizes.length, say });
  const contenders = {
    plain: saying(),
    Rust: saying(calling("rust")),
    TypeScript: saying(calling("typescript")),
    Python: saying(calling("python")),
  };
  await interleave(1, contenders);
  const { plain, ...languages } = await interleave(bench.sizes.rounds, contenders);
  await gateway.stop();

  const against = ["no call", median(plain)];
  const rows = Object.entries(languages).map(([language, round]) => [
    language.toLowerCase(),
    figure(`Median turn with one ${language} call`, median(round), "ms", { against }),
  ]);
  return Object.fromEntries(rows);
}

async function stream(bench) {
  const gateway = new Gateway(bench);
  await gateway.start();
  const options = { turns: bench.sizes.length, say: "drip", stream: true };
  const contenders = {
    direct: () => converse(bench.model, options),
    through: () => converse(gateway, options),
  };
  await interleave(1, contenders);
  const { direct, through } = await interleave(bench.sizes.rounds, contenders);
  await gateway.stop();
  return {
    first: figure("Median time to the first streamed token", median(through), "ms", {
      against: ["direct", median(direct)],
    }),
    added: figure("Of which the gateway adds", median(through) - median(direct), "ms"),
  };
}

export const speed = { turns, start, plugins, stream };
