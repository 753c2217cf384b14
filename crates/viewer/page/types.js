// What the server answers. A place on the axis counts from its origin, in time or else in instructions.

/** @typedef {[start: number, end: number]} Span */
/** @typedef {[track: number, depth: number, position: number]} CallPlace */
/** @typedef {{name: string, label: string, module: string, kernel: boolean}} Fn */
/** @typedef {{time: number | null, instructions: number, cycles: number | null}} Weight */
/** @typedef {{file: string, line: number}} SourceLine */

/**
 * @typedef {object} Status
 * @property {string} title
 * @property {'nothing' | 'beginning' | 'whole'} stage What has been indexed.
 * @property {number} share How much of the indexing is done.
 * @property {Record<string, number>} work The same for each slow question that is being answered.
 * @property {Recording | null} recording That of the stage, unless the page knows it.
 */

/**
 * @typedef {object} Track
 * @property {number} number
 * @property {number | null} pid
 * @property {number | null} tid
 * @property {string | null} name
 * @property {number | null} task
 * @property {string | null} taskName
 * @property {number} depth
 * @property {number} instructions
 * @property {number} cycles
 * @property {number[]} streams
 */

/**
 * @typedef {object} Recording
 * @property {'ns' | 'ticks' | null} unit
 * @property {string} origin
 * @property {number} length
 * @property {Span | null} selected What `--time` gave.
 * @property {boolean} hasInstructions If not, the calls are the handlers of exception trace.
 * @property {boolean} hasCycles
 * @property {boolean} hasKernel
 * @property {number} maxDepth
 * @property {Track[]} tracks
 * @property {string[]} streams
 * @property {{text: string, remedy: string | null, gaps: number}[]} notes
 */

/**
 * One thing or several short ones, with the longest. For a call, `label` is its function and `detail` its position; for
 * a run, they are its track and its stream; and otherwise `label` is a reason, a cause or a value.
 * @typedef {[start: number, end: number, count: number, longestStart: number, longestEnd: number, duration: number,
 *   label: number | string, detail: number]} Bar
 */
/** @typedef {[start: number, end: number, instructions: number, cycles: number]} IpcBar */
/** @typedef {number | 'untraced' | 'writes' | 'interrupts' | 'gaps' | 'runs'} Lane A number is the depth of calls. */
/** @typedef {[start: number, end: number, depth: number, position: number, address: string, text: string]} Instruction */

/**
 * @typedef {object} Timeline
 * @property {number} grain
 * @property {boolean} isCoarse
 * @property {{track: number, lane: Lane, bars: Bar[]}[]} rows
 * @property {[stream: number, runs: Bar[]][]} streams
 * @property {[track: number, bars: IpcBar[]][]} ipc
 * @property {Record<number, Fn>} functions
 */

/** @typedef {{place: CallPlace, function: Fn, span: Span, stream: number | null, part: Span, weight: Weight}} Call */

/**
 * @typedef {object} CallDetails
 * @property {Call} call
 * @property {string} entrance
 * @property {string} ending
 * @property {boolean} isWhole
 * @property {{place: CallPlace, label: string, module: string, entrance: string, source: SourceLine | null}[]} stack
 */

/**
 * @typedef {{kind: 'instruction', positions: Span, span: Span, address: string, text: string, source: SourceLine | null}
 *   | {kind: 'call', positions: Span, call: Call, entrance: string}
 *   | {kind: 'unselected', positions: Span}} Step
 */
/** @typedef {{steps: Step[], hasEarlier: boolean, hasLater: boolean}} Steps */
/** @typedef {{file: string, path: string, first: number, lines: string[]}} Source */

/**
 * @typedef {object} FunctionCost
 * @property {Fn} function
 * @property {Weight} self
 * @property {Weight} total
 * @property {number} untraced
 * @property {number} calls
 * @property {number | null} median
 * @property {number | null} p99
 * @property {number | null} longest
 */
/** @typedef {{self: Weight, untraced: number, functions: FunctionCost[]}} Profile */

/**
 * @typedef {object} Flame
 * @property {[depth: number, label: number | string, time: number, instructions: number][]} frames Depth first.
 * @property {Record<number, Fn>} functions
 * @property {string[]} warnings
 * @property {Weight} whole
 */

/**
 * @typedef {object} Durations
 * @property {Fn} function
 * @property {number} count
 * @property {{median: number, p99: number, longest: number} | null} spread
 * @property {{durations: Span, count: number, slowest: Call | null}[]} bins
 * @property {Call[]} slowest
 * @property {Call | null} median
 */

/** @typedef {{calls: number, total: Weight}} StackCost */
/** @typedef {{label: string, depth: number, isCause: boolean, median: StackCost, call: StackCost}} StackChange */
/** @typedef {{median: Call, call: Call, stacks: StackChange[], stackCount: number, warnings: string[]}} Comparison */

/** @typedef {{count: number, functions: Fn[], suggestions: string[]}} Found */

/**
 * @typedef {object} Answers
 * @property {Status} status
 * @property {Timeline} timeline
 * @property {Timeline} full-timeline
 * @property {[track: number, instructions: Instruction[]][]} instructions
 * @property {Profile} profile
 * @property {Flame} flame
 * @property {CallDetails} call
 * @property {Steps} steps
 * @property {[file: string, line: number, count: number][]} lines
 * @property {Source} source
 * @property {Found} search
 * @property {Durations} durations
 * @property {Comparison} compare
 */

export {};
