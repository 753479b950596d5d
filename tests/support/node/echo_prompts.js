// Reads [{file, vars}] on standard input, and prints what promptfoo sends a provider for each.

// Even with telemetry off, promptfoo posts one event to say so. A test sends nothing.
globalThis.fetch = async () => new Response();
process.env.PROMPTFOO_DISABLE_TELEMETRY = "1";
process.env.PROMPTFOO_DISABLE_UPDATE = "1";

const fs = require("node:fs");
const promptfoo = require("promptfoo");

async function main() {
  const sent = [];
  for (const { file, vars } of JSON.parse(fs.readFileSync(0, "utf8"))) {
    const suite = { prompts: [`file://${file}`], providers: ["echo"], tests: [{ vars }] };
    const run = await promptfoo.evaluate(suite, { cache: false });
    const [result] = (await run.toEvaluateSummary()).results;
    if (result.error) throw new Error(result.error);
    sent.push(JSON.parse(result.response.output));
  }
  console.log(JSON.stringify(sent));
}

main();
