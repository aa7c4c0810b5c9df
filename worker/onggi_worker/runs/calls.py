"""The calls on runs. Each refuses an unknown id with `missing`.

start_run   {id, cwd, prompt, agent, description, command, conversation, until, tokens,
             timeoutSeconds, maxTurns, yolo}                   state; a known id changes nothing
resume_run  {id, prompt, tokens, timeoutSeconds, maxTurns}     state; `exists` while it runs
cancel_run  {id}                                               state, once it has ended
read_run    {id, offset, waitSeconds}                          {state, events, next}
run_patch   {id}                                               {}, then bytes, then b""

state is {status, reason, turns, tokens, exitCode, conversation, startedAt, finishedAt, events}.
Times are seconds since the epoch, and `events` counts them. A limit holds for one start or resume.
"""
