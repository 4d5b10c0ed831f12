/** Every subject, below `turnkeep.<namespace>.`, and what travels on it. */

import type { z } from "zod";
import { ComponentCommand, ComponentReply } from "./components-stored.js";
import { EventsReply, EventsRequested } from "./event-log.js";
import { Delivered, PullRequestWanted, SessionTriggered, ShownPullRequest } from "./forge.js";
import { LinkBytes, ReachReply, ReachRequested } from "./interactive.js";
import * as internal from "./internal.js";
import { ComputerOrdered, ComputerWanted, Readiness, WantedReply } from "./ready-ahead.js";
import * as requests from "./requests.js";
import { RunMessage } from "./run-events.js";
import { ScheduleCommand, ScheduleReply } from "./schedules.js";
import { SessionEvent } from "./session-events.js";
import { SteerReply, SteerRequested } from "./steering.js";
import { LastGoodReply, LastGoodRequested, PinCommand } from "./storage.js";

export interface Subject<Message extends z.ZodType = z.ZodType> {
  /** Each `<name>` stands for an id. */
  readonly pattern: string;
  readonly about: string;
  readonly message: Message;
  /** Whether clients may use it. */
  readonly public?: true;
}

/** A request that is answered once its effect has committed. */
export interface Call<Message extends z.ZodType = z.ZodType, Reply extends z.ZodType = z.ZodType>
  extends Subject<Message> {
  readonly reply: Reply;
}

/** A subject that a JetStream stream keeps. */
export interface Kept<Message extends z.ZodType = z.ZodType> extends Subject<Message> {
  readonly stream: "REQUESTS" | "EVENTS" | "OFFERS" | "WORK";
}

export const subjects = {
  request: {
    pattern: "turn.<session>",
    about: "Asks for a run. Answered by a notice on the run's subject.",
    message: requests.TurnRequested,
    stream: "REQUESTS",
    public: true,
  },
  run: {
    pattern: "run.<session>.<run>",
    about: "A run's notices and numbered events.",
    message: RunMessage,
    public: true,
  },
  cancel: {
    pattern: "cancel.<session>",
    about: "Cancels a run.",
    message: requests.CancelRequested,
    reply: requests.ControlReply,
    public: true,
  },
  continue: {
    pattern: "continue.<session>",
    about: "Answers a paused run.",
    message: requests.ContinueRequested,
    reply: requests.ControlReply,
    public: true,
  },
  steer: {
    pattern: "steer.<session>",
    about: "Sends a message to a turn that is under way.",
    message: SteerRequested,
    reply: SteerReply,
    public: true,
  },
  replay: {
    pattern: "replay.<session>",
    about: "Reads a page of a run's stored events.",
    message: requests.ReplayRequested,
    reply: requests.ReplayReply,
    public: true,
  },
  events: {
    pattern: "events",
    about: "Reads the session events after a cursor, and waits for one if asked to.",
    message: EventsRequested,
    reply: EventsReply,
    public: true,
  },
  sessionEvents: {
    pattern: "event.<session>",
    about: "Every fact of a session, after it has committed.",
    message: SessionEvent,
    stream: "EVENTS",
  },
  aside: {
    pattern: "aside.<session>",
    about: "A request that could not be read, with the reason.",
    message: internal.SetAside,
    stream: "EVENTS",
  },
  ready: {
    pattern: "work.scheduler.<session>",
    about: "Tells the scheduler that a session has a new head.",
    message: internal.TurnReady,
    stream: "WORK",
  },
  offer: {
    pattern: "offer.<provider>.<session>",
    about: "Invites any worker of a provider to ask for a lease.",
    message: internal.TurnOffered,
    stream: "OFFERS",
  },
  verify: {
    pattern: "work.checkpointer.<session>",
    about: "Asks for a captured checkpoint to be verified.",
    message: internal.CheckpointCaptured,
    stream: "WORK",
  },
  commit: {
    pattern: "work.committer.<session>",
    about: "Asks for a turn to be ended.",
    message: internal.CommitterWork,
    stream: "WORK",
  },
  lease: {
    pattern: "scheduler.lease",
    about: "A worker asks for a lease.",
    message: internal.LeaseRequested,
    reply: internal.LeaseReply,
  },
  progress: {
    pattern: "scheduler.progress",
    about: "A worker renews its lease, or reports a phase.",
    message: internal.LeaseProgress,
    reply: internal.LeaseStanding,
  },
  heartbeat: {
    pattern: "scheduler.heartbeat",
    about: "A worker says that it is alive.",
    message: internal.WorkerHeartbeat,
    reply: internal.HeartbeatReply,
  },
  sessionCommand: {
    pattern: "scheduler.session",
    about: "Creates an empty session, or changes a session's details.",
    message: internal.SessionCommand,
    reply: internal.DoneOrRefused,
  },
  component: {
    pattern: "scheduler.component",
    about: "Creates or changes a stored agent, team or workflow.",
    message: ComponentCommand,
    reply: ComponentReply,
  },
  tools: {
    pattern: "gateway.tools",
    about: "A worker passes on a manager's use of Turnkeep's tools.",
    message: internal.ToolsCalled,
    reply: internal.ToolsReply,
  },
  credential: {
    pattern: "gateway.credential",
    about: "A worker asks for a credential of the person for whom its run acts. No stream keeps the answer.",
    message: internal.CredentialRequested,
    reply: internal.CredentialReply,
  },
  schedule: {
    pattern: "scheduler.schedule",
    about: "Creates, changes, deletes or fires a schedule.",
    message: ScheduleCommand,
    reply: ScheduleReply,
  },
  start: {
    pattern: "committer.start",
    about: "A worker asks to start the harness.",
    message: internal.AttemptStart,
    reply: internal.StartReply,
  },
  approval: {
    pattern: "committer.approval",
    about: "A worker pauses its turn for a person's answer, or is about to act on it.",
    message: internal.ApprovalStep,
    reply: internal.LeaseStanding,
  },
  verifySavePoint: {
    pattern: "checkpointer.save-point",
    about: "A worker asks for a save point to be verified and recorded.",
    message: internal.SavePointCaptured,
    reply: internal.SavePointReply,
  },
  recordSavePoint: {
    pattern: "committer.save-point",
    about: "The checkpointer asks for a verified save point to be recorded.",
    message: internal.SavePointVerified,
    reply: internal.SavePointReply,
  },
  output: {
    pattern: "committer.output",
    about: "A worker's output, to be fenced and numbered.",
    message: internal.OutputBatch,
    reply: internal.OutputReply,
  },
  deleteSession: {
    pattern: "committer.delete",
    about: "Deletes a session.",
    message: internal.SessionDelete,
    reply: internal.Done,
  },
  pin: {
    pattern: "checkpointer.pin",
    about: "Pins or unpins a run's files.",
    message: PinCommand,
    reply: internal.DoneOrRefused,
  },
  lastGood: {
    pattern: "checkpointer.last-good",
    about: "Finds a session's newest recovery point that is whole.",
    message: LastGoodRequested,
    reply: LastGoodReply,
  },
  computerWanted: {
    pattern: "scheduler.computer",
    about: "Asks which worker is to ready a session's computer ahead of a turn, and with what.",
    message: ComputerWanted,
    reply: WantedReply,
  },
  computerOrdered: {
    pattern: "worker.<worker>.ready",
    about: "Readies a session's computer ahead of a turn.",
    message: ComputerOrdered,
    reply: Readiness,
  },
  reach: {
    pattern: "reach.<session>.<run>",
    about: "A gateway asks the worker of a terminal or a preview for a link to it.",
    message: ReachRequested,
    reply: ReachReply,
  },
  linkToWorker: {
    pattern: "link.<link>.worker",
    about: "Bytes of a terminal or a preview, from a gateway.",
    message: LinkBytes,
  },
  linkToGateway: {
    pattern: "link.<link>.gateway",
    about: "Bytes of a terminal or a preview, from its worker.",
    message: LinkBytes,
  },
  delivered: {
    pattern: "forge.delivered",
    about: "A forge's webhook has said that there is news of an issue or a pull request.",
    message: Delivered,
    reply: internal.Done,
  },
  triggered: {
    pattern: "gateway.triggered",
    about: "Shares a trigger's session with those whom the trigger names.",
    message: SessionTriggered,
    reply: internal.Done,
  },
  pullRequest: {
    pattern: "forge.pull-request",
    about: "Reads a published pull request's state and checks from its forge.",
    message: PullRequestWanted,
    reply: ShownPullRequest,
  },
  warmOffer: {
    pattern: "worker.<worker>.offer",
    about: "Invites the worker that has the session's warm computer.",
    message: internal.TurnOffered,
    reply: internal.OfferReply,
  },
  nudge: {
    pattern: "worker.<worker>.nudge",
    about: "Makes a worker renew at once.",
    message: internal.LeaseNudged,
  },
  steeringStored: {
    pattern: "worker.<worker>.steered",
    about: "Is answered once a turn's harness has a steering message for its next model call.",
    message: internal.SteeringStored,
    reply: internal.Done,
  },
  retire: {
    pattern: "worker.<worker>.retire",
    about: "Destroys a session's warm computer.",
    message: internal.RetireRequested,
    reply: internal.RemovedReply,
  },
  removeStrays: {
    pattern: "worker.<worker>.sweep",
    about: "Removes expired and stray computers.",
    message: internal.StrayRemovalRequested,
    reply: internal.RemovedReply,
  },
} as const satisfies Record<string, Subject | Call | Kept>;
