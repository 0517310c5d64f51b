--- The stand-ins for Qt. Tests that open a window run in a process of their own, which has no desktop.
local t = ...
for _, name in ipairs{'image', 'qt', 'qtcore', 'qtgui', 'qttorch', 'qtwidget', 'qtuiloader'} do require(name) end

-- The alpha plane as rows of text.
local function covered(painter)
   local rows = {}
   for y, row in ipairs(painter:image().pixels[4]:totable()) do
      for x, alpha in ipairs(row) do row[x] = alpha > 0 and '#' or '.' end
      rows[y] = table.concat(row)
   end
   return table.concat(rows, ' ')
end

-- Returns what the script printed, and the picture in its one window.
local function run(script, command)
   local output, status = t.shell(('env -u DISPLAY -u WAYLAND_DISPLAY %s %s'):format(
      command or t.interpreter(), t.quote(t.writeFile(t.temporary('script.lua'), script))))
   assert(status == 0, output)
   t.equal(select(2, output:gsub(' is drawn in ', '')), 1)
   local path = output:match(' is drawn in (%S+)')
   local picture = image.load(path, 3, 'byte')
   os.remove(path)
   return output, picture
end

t.test('tensors go to pictures and back, and through files', function()
   local colours = torch.ByteTensor(4, 2, 3):random(0, 255)
   local picture = qt.QImage.fromTensor(colours, 255)
   t.close(picture:toTensor(4, 255), colours)
   t.close(picture:toTensor(), colours:sub(1, 3):double() / 255, 1e-12)
   t.close(qt.QImage.fromTensor(torch.Tensor{{-1, 0.2, 2}}):toTensor(torch.FloatTensor(1, 3)), {{0, 0.2, 1}}, 1e-6)
   picture:save(t.temporary('picture.png'))
   t.close(qt.QImage(t.temporary('picture.png')).pixels, colours)
   t.equal(picture:size():totable().width, 3)
   t.raises(function() qt.QImage.fromTensor(torch.Tensor(2, 2, 2)) end, '1, 3 or 4')
end)

t.test('paths are filled and stroked, under the matrix', function()
   local function drawn(draw)
      local port = qtwidget.newimage(5, 5)
      draw(port)
      return covered(port)
   end
   t.equal(drawn(function(p) p:rectangle(1, 0, 3, 2) p:fill() end), '.###. .###. ..... ..... .....')
   t.equal(drawn(function(p) p:rectangle(0.5, 0.5, 3, 2) p:stroke() end), '####. #..#. ####. ..... .....')
   t.equal(drawn(function(p) p:rectangle(0, 0, 5, 3) p:rectangle(1, 1, 1, 1) p:eofill() end),
           '##### #.### ##### ..... .....')
   t.equal(drawn(function(p) p:arc(2.5, 2.5, 2.1, 0, 360) p:fill() end), '..#.. .###. ##### .###. ..#..')
   t.equal(drawn(function(p)
      p:gsave() p:translate(5, 0) p:rotate(90) p:scale(2, 1) p:rectangle(0, 0, 2, 1) p:fill() p:grestore()
      p:moveto(0, 5) p:rlineto(0, -2.2) p:rlineto(2.2, 2.2) p:fill()
   end), '....# ....# ....# #...# ##...')
end)

t.test('colours blend, and pictures are cut and stretched', function()
   local port = qtwidget.newimage(4, 1)
   port:showpage()
   port:image(1, 0, 2, 1, qt.QImage.fromTensor(torch.Tensor{{1, 0.2}}), 1, 0, 1, 1)
   port:setcolor(1, 0, 0, 0.5)
   port:rectangle(2, 0, 9, 9)
   port:fill()
   t.close(port:image():toTensor():view(3, 4), {{1, 0.2, 0.6, 1}, {1, 0.2, 0.1, 0.5}, {1, 0.2, 0.1, 0.5}}, 1 / 255)
end)

t.test("text is in drawText's font, above the current point", function()
   local port = qtwidget.newimage(30, 20)
   port:setfont(qt.QFont{serif = true, size = 16})
   port:moveto(3, 16)
   port:show('Hi')
   t.close(port:image().pixels[4], image.drawText(torch.ByteTensor(3, 20, 30):zero(), 'Hi', 3, 2, {size = 2})[1])
   t.close({port:currentpoint()}, {27, 16})
end)

t.test('what a result would depend on raises', function()
   local port = qtwidget.newimage(2, 2)
   port:clip()
   t.raises(function() port:image():toTensor() end, "painted with 'clip'")
   t.raises(function() qt.QFileDialog.getOpenFileName() end, 'qt.QFileDialog needs a real window')
   t.raises(function() qt.doevents(true) end, 'waiting for an event')
   t.raises(function() qtwidget.newpdf(1, 1, 'a.pdf') end, 'newpdf')
end)

t.test('timers fire in the order of their times, while events are processed', function()
   local fired = {}
   local function timer(name, milliseconds, isSingleShot)
      local new = qt.QTimer()
      new.singleShot = isSingleShot
      qt.connect(new, 'timeout()', function() fired[#fired + 1] = name qt.doevents() end)
      new:start(milliseconds)
      return new
   end
   local often, never = timer('often', 0, false), timer('never', 1e6, true)
   qt.doevents()
   qt.doevents()
   qt.disconnect(often, 'timeout()')
   qt.doevents()
   often:stop()
   local soon, later = timer('soon', 5, true), timer('later', 20, true)
   while later.active do qt.doevents(true) end
   never:stop()
   t.equal(table.concat(fired, ' '), 'often often soon later')
   t.equal(soon.active, false)
end)

t.test('timers go on after the script, until they stop or fail', function()
   local script = [[
      require 'qt'
      local timer, count = qt.QTimer(), 0
      qt.connect(timer, 'timeout()', function() count = count + 1 io.write(count) if count == 3 then %s end end)
      timer:start()
      io.write('ended ')]]
   for ending, wanted in pairs{['timer:stop()'] = 0, ['error("no frame")'] = 1} do
      local printed, status = t.shell(t.launcher() .. ' -e ' .. t.quote(script:format(ending)))
      t.contains(printed, 'ended 123')
      t.equal(status, wanted)
   end
end)

local UI = [[<ui version="4.0"><widget class="QWidget" name="top">
 <property name="windowTitle"><string>Weights</string></property>
 <layout class="QGridLayout" name="grid">
  <item><widget class="QLabel" name="label"/></item>
  <item><widget class="QScrollArea" name="area"><widget class="QWidget" name="frame">
   <property name="geometry"><rect><x>0</x><y>0</y><width>6</width><height>4</height></rect></property>
  </widget></widget></item>
  <item><widget class="QSlider" name="slider"><property name="value"><number>7</number></property></widget></item>
 </layout></widget></ui>]]

t.test('a Designer file gives widgets with their names and properties', function()
   local top = qtuiloader.load(t.writeFile(t.temporary('window.ui'), UI))
   t.equal(top.frame, top.area.frame)
   t.equal(top.slider:parent(), top)
   t.close({top.frame.width, top.frame.size.height, top.slider.value, top.label.value}, {6, 4, 7, 0})
   t.equal(top.windowTitle:tostring(), 'Weights')
   t.raises(function() qtuiloader.load(t.writeFile(t.temporary('empty.ui'), '')) end, 'empty.ui is not a Qt Designer')
end)

t.test('qlua runs a script whose painter follows its widget, and the last step is saved', function()
   local output, picture = run(([[
      require 'qtuiloader'
      local top = qtuiloader.load(%q)
      local painter = qt.QtLuaPainter(top.frame)
      for _ = 1, 2 do qt.connect(qt.QtLuaListener(top), 'sigClose()', print) end
      for row = 1, 1500 do
         top.frame.size = qt.QSize{width = 100, height = row}
         painter:image(0, row - 1, 50, 1, qt.QImage.fromTensor(torch.Tensor{{row %% 256}}, 255))
      end]]):format(t.writeFile(t.temporary('window.ui'), UI)), t.launcher():gsub("th'$", "qlua' -nographics"))
   t.equal(select(2, output:gsub('signals never arrive', '')), 1)
   t.contains(output, 'Weights is drawn in')
   t.close(picture[{1, {}, 50}], torch.range(1, 1500) % 256)
   t.equal(picture[{{}, {}, {51, 100}}]:min(), 255)
end)

t.test('image.display draws on a port, and its own window has a painter', function()
   local _, picture = run [[
      require 'image'
      local window = require('qtwidget').newwindow(3, 1, 'Port')
      image.display{image = torch.Tensor{{0}}, win = window, x = 1, min = 0, max = 1}]]
   t.close(picture[1], {{255, 0, 255}})
   _, picture = run [[
      require 'image'
      local window = image.display{image = torch.Tensor{{0, 0, 1}}}
      for x = 0, 1 do
         image.display{image = torch.Tensor{{0, 0, 0, 1}}, win = window}
         window.painter:setcolor('#102030')
         window.painter:rectangle(x, 0, 1, 1)
         window.painter:fill()
      end]]
   t.close(picture[2], {{0, 32, 0, 255}})
end)
