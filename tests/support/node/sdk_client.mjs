// Connects with the official TypeScript SDK, lists the tools and pings. Prints "ok" or the error, for each URL.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.MCP_NODE_DIR}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

for await (const line of createInterface({ input: process.stdin })) {
  const [url, seconds] = line.split(" ");
  const options = { timeout: seconds * 1000 };
  const client = new Client({ name: "mcp", version: "0.1.0" });
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url)), options);
    await client.listTools(undefined, options);
    await client.listTools(undefined, options); // by now its GET stream is open
    console.log("ok");
  } catch (error) {
    console.log(JSON.stringify(`${error} ${error.cause ?? ""}`));
  }
  await client.close();
}
