-- wrk script. Arguments: a file of bodies, each after its length and a newline; then headers.
local requests, turn = {}, 0

function init(args)
  local headers = {}
  for n = 2, #args, 2 do headers[args[n]] = args[n + 1] end
  local file = io.open(args[1], "rb")
  for length in file:lines() do
    local body = file:read(tonumber(length)) or ""
    requests[#requests + 1] = wrk.format(#body > 0 and "POST" or "GET", nil, headers, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\n{"requests": %d, "rate": %f, "p99_ms": %f, "errors": %d}\n',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
