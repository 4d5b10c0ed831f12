import type { AddressInfo } from "node:net";
import formbody from "@fastify/formbody";
import multipart from "@fastify/multipart";
import Fastify from "fastify";
import { validatorCompiler, type ZodTypeProvider } from "fastify-type-provider-zod";
import type { Settings } from "../../schemas/settings/index.js";
import { connectService } from "../../shared/connections.js";
import { errorCode, SetupError } from "../../shared/errors.js";
import { type Running, startService } from "../../shared/service.js";
import { guardRoutes } from "./access.js";
import { answerError } from "./http-errors.js";
import { turnkeepRoutes } from "./routes/index.js";
import { runRoutes } from "./routes/runs.js";

export function startGateway(settings: Settings): Promise<Running & { url: string }> {
  return startService(async (onStop) => {
    const gateway = { ...(await connectService(settings, "gateway", onStop)), settings };
    const app = Fastify({
      forceCloseConnections: true,
      routerOptions: { maxParamLength: 4096 },
    }).withTypeProvider<ZodTypeProvider>();
    onStop(() => app.close());
    app.setValidatorCompiler(validatorCompiler).setErrorHandler(answerError(gateway.log));
    await app.register(formbody).register(multipart, { attachFieldsToBody: "keyValues" });
    guardRoutes(app, gateway);
    const instantiated_at = new Date().toISOString();
    app.get("/health", { config: { access: "open" } }, async () => ({ status: "ok", instantiated_at }));
    for (const routes of [runRoutes, ...turnkeepRoutes]) routes(app, gateway);

    const { host, port } = settings.gateway;
    await app.listen({ host, port }).catch((error: unknown) => {
      throw errorCode(error) === "EADDRINUSE"
        ? new SetupError(`Port ${port} is taken. Stop what uses it, or choose another with --port.`)
        : error;
    });
    const url = `http://${host.includes(":") ? `[${host}]` : host}:${(app.server.address() as AddressInfo).port}`;
    return { url, checkReady: gateway.checkReady };
  });
}
