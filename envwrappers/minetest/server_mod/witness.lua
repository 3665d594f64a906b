-- Reports what the player does to the scene. Python judges it.

return function(report)
	local witness = {}
	local watching = false -- Not while a scene is being built.

	local function tell(event, object, position)
		report({event = event, object = object, x = position.x, y = position.y, z = position.z})
	end

	minetest.register_on_dignode(function(position, node)
		if watching then
			tell("dug", node.name, position)
		end
	end)

	minetest.register_on_placenode(function(position, node)
		if watching then
			tell("placed", node.name, position)
		end
	end)

	local place_cart = minetest.registered_items["carts:cart"].on_place
	minetest.override_item("carts:cart", {
		on_place = function(stack, player, pointed)
			local carts_before = stack:get_count()
			local result = place_cart(stack, player, pointed)
			if watching and stack:get_count() < carts_before then
				local rail = carts:is_rail(pointed.under) and pointed.under or pointed.above
				tell("placed", "carts:cart", rail)
			end
			return result
		end,
	})

	-- The game's own handlers show a form a moment later, which could land in the next episode.
	minetest.override_item("default:chest", {
		on_rightclick = function(position, node)
			if watching then
				minetest.swap_node(position, {name = "default:chest_open", param2 = node.param2})
				tell("opened", node.name, position)
			end
		end,
	})
	minetest.override_item("default:chest_open", {on_rightclick = function() end})

	local toggle_door = doors.door_toggle
	function doors.door_toggle(position, ...)
		if watching and toggle_door(position, ...) then
			local is_open = minetest.get_meta(position):get_int("state") % 2 == 1
			tell(is_open and "opened" or "closed", "doors:door_wood", position)
		end
	end

	function witness.start()
		watching = true
	end

	function witness.stop()
		watching = false
	end

	function witness.look_for_lava(player)
		local feet = vector.offset(player:get_pos(), 0, 0.05, 0)
		if watching and minetest.get_node(feet).name == "default:lava_source" then
			watching = false
			report({died = true})
		end
	end

	return witness
end
