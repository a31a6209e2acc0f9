// For each line "URL SECONDS [TOOL]": connects with the official TypeScript SDK, and prints its error or null as JSON.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const require = createRequire(`${process.env.MCP_NODE_DIR}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

for await (const line of createInterface({ input: process.stdin })) {
  const [url, seconds, name] = line.split(" ");
  const options = { timeout: seconds * 1000 };
  const client = new Client({ name: "mcp", version: "0.1.0" });
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url)), options);
    await client.listTools(undefined, options);
    await setTimeout(100); // for its GET stream to open
    await client.listTools(undefined, options);
    if (name) await client.callTool({ name, arguments: {} }, undefined, options);
    console.log(null);
  } catch (error) {
    console.log(JSON.stringify(`${error} ${error.cause ?? ""}`));
  }
  await client.close();
}
