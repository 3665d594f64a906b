-- Takes commands from a file in the world's folder, and reports in another, a JSON line each.

local world = minetest.get_worldpath()
local here = minetest.get_modpath("crossview")
local reports = assert(io.open(world .. "/reports.jsonl", "a"))

local function report(message)
	reports:write(minetest.write_json(message), "\n")
	reports:flush()
end

dofile(here .. "/nodes.lua")
local stage = dofile(here .. "/stage.lua")
local witness = dofile(here .. "/witness.lua")(report)

local commands = {
	greet = function() end, -- Its answer says that the player has joined.
	build = function(player, command)
		witness.stop()
		stage.build(player, command)
	end,
	place = stage.place,
	watch = witness.start,
}

local function next_command()
	local file = io.open(world .. "/command.json")
	if not file then
		return nil
	end
	local text = file:read("*a")
	file:close()
	os.remove(world .. "/command.json")
	return minetest.parse_json(text)
end

local ready_player
minetest.register_on_joinplayer(function(player)
	stage.prepare(player, function()
		ready_player = player
	end)
end)

minetest.register_globalstep(function()
	if not ready_player then
		return
	end
	local command = next_command()
	if command then
		commands[command.name](ready_player, command)
		report({done = command.serial})
	end
	witness.look_for_lava(ready_player)
end)
