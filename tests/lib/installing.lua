--- What the suites that install the product share. It takes the suite's builder.
return function(t)
   local installing = {}

   if not paths.filep(t.root .. '/Cargo.toml') then t.skip('installing needs the sources') end

   --- Runs a command in a folder, with each of the remaining arguments quoted in place of a `%s`.
   -- What it packs is the build that is being tested, portable or not.
   function installing.succeed(folder, command, ...)
      local words = {...}
      for i, word in ipairs(words) do words[i] = t.quote(word) end
      command = command:format(unpack(words))
      local output, status = t.shell(('export PORTABLE=${PORTABLE:-0}; cd %s && %s'):format(t.quote(folder), command))
      if status ~= 0 then error(('%s ended with %d:\n%s'):format(command, status, output), 2) end
      return output
   end

   function installing.need(...)
      for _, program in ipairs{...} do
         if not paths.findprogram(program) then t.skip(program .. ' is not installed') end
      end
   end

   --- The command `luarocks` for an empty tree, with no server to fall back on; and the tree.
   function installing.luarocks()
      installing.need('luarocks')
      local tree = t.temporary('tree')
      local command = 'luarocks --lua-version 5.1 --only-server %s --tree %s'
      return command:format(t.quote(t.temporary('')), t.quote(tree)), tree
   end

   --- Runs th-upscale and the upscaler of `examples` away from the sources, with no variables.
   function installing.checkUpscales(th, examples)
      local small, large = t.temporary('small.png'), t.temporary('large.png')
      require('image').save(small, torch.rand(3, 6, 8))
      t.contains(installing.succeed('/', 'env -i %s %s %s %s', th, examples .. '/upscale.lua', small, large), '16x12')
      t.contains(installing.succeed('/', 'env -i %s -i %s -o %s -s 3', th .. '-upscale', small, large), '24x18')
   end

   --- The rock that is in the tree upscales, and leaves no file but the tree's own manifest when it is removed.
   function installing.checkRock(luarocks, tree)
      local home = installing.succeed('/', luarocks .. ' show --rock-dir torch7-rs'):match('([^\n]+)\n?$')
      installing.checkUpscales(tree .. '/bin/th', home .. '/examples')
      installing.succeed('/', luarocks .. ' remove torch7-rs')
      t.equal(installing.succeed(tree, 'find . ! -type d ! -name manifest'), '')
   end

   return installing
end
