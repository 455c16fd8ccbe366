// A Probot app on loopback that stores each delivery in MariaDB. It prints "listening PORT" when it is ready.
// Only Probot calls the handler, and only after it has verified the signature. It prints "verified ID" before it stores anything.
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const load = (path) => import(pathToFileURL(`${process.env.NODE_MODULES}/${path}`));
const { Probot, createNodeMiddleware } = await load("probot/lib/index.js");
const mariadb = await load("mariadb/promise.js");

const database = new URL(process.env.DATABASE_URL);

// The table has no unique key, so an event that is sent twice shows as two rows.
async function store(event) {
  console.log("verified", event.id);
  const connection = await mariadb.createConnection({
    host: database.hostname,
    port: Number(database.port),
    user: database.username,
    database: database.pathname.slice(1),
    connectTimeout: 60_000,
  });
  try {
    await connection.query("INSERT INTO gh_event (delivery_id, issue) VALUES (?, ?)", [event.id, event.payload.issue.number]);
  } finally {
    await connection.end();
  }
}

const probot = new Probot({ githubToken: "unused", baseUrl: process.env.API_URL, secret: process.env.SECRET, logLevel: "fatal" });
const middleware = await createNodeMiddleware((robot) => robot.on("issues.opened", store), { probot, webhooksPath: "/hook" });
const server = createServer(middleware).listen(0, "127.0.0.1", () => console.log("listening", server.address().port));
