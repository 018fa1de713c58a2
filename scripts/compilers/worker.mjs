// Gives WGSL to Tint or to naga:  node worker.mjs (tint | msl | hlsl) PACKAGE JOB
//
// PACKAGE is the folder of `webgpu` for Tint, and of `naga-wasm` otherwise. The job and the answers
// are those of worker.py. A translation is written beside its source.
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

const [mode, folder, job] = process.argv.slice(2);
const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
const load = (file) => import(pathToFileURL(path.resolve(folder, file)));
const answer = (fields) => fs.writeSync(1, `\n@@ ${JSON.stringify(fields)}\n`);

// Dawn's null backend checks shaders and pipelines, and needs no driver.
async function tint() {
  const { create } = await load("index.js");
  globalThis.dawn = create(["backend=null"]); // Dawn stops if this is collected
  const adapter = await globalThis.dawn.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  const { version } = readJson(path.join(folder, "package.json"));
  async function compile(text) {
    // Tint needs this directive, which naga refuses.
    const code = text.includes("subgroup") ? `enable subgroups; ${text}` : text;
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    device.createComputePipeline({ layout: "auto", compute: { module } });
    const error = await device.popErrorScope();
    if (error) throw new Error(error.message);
  }
  return [`Tint of webgpu ${version}`, compile];
}

async function naga() {
  const { translate, nagaVersion } = await load("dist/node.js");
  const options = mode === "hlsl" ? { shaderModel: "6_0" } : { langVersion: [3, 0] };
  function compile(code, name) {
    // HLSL holds immediates in a constant buffer, whose register this package cannot be told.
    const uniform = code.replace("var<immediate>", "@group(1) @binding(0) var<uniform>");
    const source = mode === "hlsl" ? uniform : code;
    const text = translate({ from: "wgsl", to: mode, source, options });
    fs.writeFileSync(name.replace(/wgsl$/, mode), text);
    // Metal finds the `select` in naga's wrapper of a 64-bit division ambiguous.
    if (mode === "msl" && /naga_(div|mod)\((metal::)?u?long/.test(text)) {
      throw new Error("it divides 64-bit integers, in a way that Metal refuses");
    }
  }
  return [`naga ${nagaVersion}`, compile];
}

const [version, compile] = await (mode === "tint" ? tint() : naga());
answer({ version });
for (const name of readJson(job).files) {
  answer({ starting: name });
  const start = process.cpuUsage();
  let error = "";
  try {
    await compile(fs.readFileSync(name, "utf8"), name);
  } catch (refusal) {
    error = refusal.formatted ?? String(refusal);
  }
  const { user, system } = process.cpuUsage(start);
  answer({ finished: name, error, seconds: (user + system) / 1e6 });
}
process.exit(0);
