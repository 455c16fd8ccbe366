// A Probot app on loopback. It prints its port, and then the id of each delivery that Probot accepts.
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const { Probot, createNodeMiddleware } = await import(pathToFileURL(process.env.PROBOT_MODULE));
const probot = new Probot({ githubToken: "unused", baseUrl: process.env.API_URL, secret: process.env.SECRET, logLevel: "fatal" });
const app = (robot) => robot.onAny((event) => console.log(event.id));
const middleware = await createNodeMiddleware(app, { probot, webhooksPath: "/hook" });
const server = createServer(middleware).listen(0, "127.0.0.1", () => console.log(server.address().port));
