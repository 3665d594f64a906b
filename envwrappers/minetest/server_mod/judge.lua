-- Decides an episode from what the player does. Python gives the rule, the sites and the target.

return function(report)
	local judge = {}
	local episode -- Absent between episodes, and once one is decided.

	-- The level distance from a position to the nodes that a site covers.
	local function gap(site, position)
		local x = math.max(site.low[1] - 0.5 - position.x, position.x - site.high[1] - 0.5, 0)
		local z = math.max(site.low[3] - 0.5 - position.z, position.z - site.high[3] - 0.5, 0)
		return math.hypot(x, z)
	end

	local function site_near(position, within)
		for index, site in ipairs(episode.sites) do
			if gap(site, position) <= within then
				return index - 1
			end
		end
	end

	local function tell(event, object, position)
		report({event = event, object = object, x = position.x, y = position.y, z = position.z})
	end

	local function decide(outcome)
		episode = nil
		report({outcome = outcome})
	end

	local function decide_by_site(site)
		decide(site == episode.target and "success" or "wrong_target")
	end

	-- The two nodes of a door share a face with a site's block, at its side or on its top.
	local function site_touching_door(position)
		for index, site in ipairs(episode.sites) do
			local block = vector.new(unpack(site.low))
			for height = 0, 1 do
				if vector.distance(block, vector.offset(position, 0, height, 0)) == 1 then
					return index - 1
				end
			end
		end
	end

	minetest.register_on_dignode(function(position, node)
		if episode then
			tell("dug", node.name, position)
			decide_by_site(episode.rule == "dig" and site_near(position, 0))
		end
	end)

	minetest.register_on_placenode(function(position, node)
		if episode then
			tell("placed", node.name, position)
			local site = episode.rule == "place_door" and site_touching_door(position)
			if site then
				decide_by_site(site)
			else
				decide("misplaced")
			end
		end
	end)

	local place_cart = minetest.registered_items["carts:cart"].on_place
	minetest.override_item("carts:cart", {
		on_place = function(stack, player, pointed)
			local carts_before = stack:get_count()
			local result = place_cart(stack, player, pointed)
			if episode and stack:get_count() < carts_before then
				local rail = carts:is_rail(pointed.under) and pointed.under or pointed.above
				tell("placed", "carts:cart", rail)
				decide_by_site(site_near(rail, 0))
			end
			return result
		end,
	})

	-- The game's own handler shows a form a moment later, which could land in the next episode.
	minetest.override_item("default:chest", {
		on_rightclick = function(position, node)
			if episode then
				minetest.swap_node(position, {name = "default:chest_open", param2 = node.param2})
				tell("opened", node.name, position)
				decide_by_site(site_near(position, 0))
			end
		end,
	})

	local toggle_door = doors.door_toggle
	function doors.door_toggle(position, ...)
		if episode and toggle_door(position, ...) then
			local is_open = minetest.get_meta(position):get_int("state") % 2 == 1
			tell(is_open and "opened" or "closed", "doors:door_wood", position)
			if site_near(position, 0) ~= episode.target then
				decide("wrong_target")
			end
		end
	end

	function judge.start(command)
		episode = command
	end

	function judge.stop()
		episode = nil
	end

	function judge.watch(player)
		if not episode then
			return
		end
		local feet = player:get_pos()
		local site = episode.rule == "arrive" and site_near(feet, episode.arrival)
		if minetest.get_node(vector.offset(feet, 0, 0.05, 0)).name == "default:lava_source" then
			decide("death")
		elseif site then
			tell("arrived", "site", feet)
			decide_by_site(site)
		end
	end

	return judge
end
