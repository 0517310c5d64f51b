--- A case for each function of TH's tensors and storages: its call, and the same in Lua.
-- `S.name` is a storage's function, `g` a generator, and `L(...)` a LongStorage. The other letters are the operands of
-- c_cases.lua. What is compared is a third expression, or else what the call returns, or else its first argument.
local rows = {all = {}, numbers = {}, integers = {}, bytes = {}, floats = {}, host = {}, lapack = {}, cuda = {}}

local function add(family, text)
   for line in text:gsub('\n *%->', ' ->'):gmatch('%S[^\n]*') do
      local call, expected, got = line:match('^(.-) +%-> ([^|]*)|?(.*)$')
      table.insert(rows[family], {call = call, expected = expected, got = got ~= '' and got or nil})
   end
end

-- Adds a case for each word, which takes the place of every `@`. In `one:other`, the Lua side has the other.
local function each(family, words, text)
   for word in words:gmatch('%S+') do
      local inC, inLua = word:match('^([^:]*):?(.*)$')
      local call, rest = text:match('^(.-)(%->.*)$')
      add(family, call:gsub('@', inC) .. rest:gsub('@', inLua == '' and inC or inLua))
   end
end

add('all', [[
   S.size(s)                                        -> 12
   S.elementSize()                                  -> s:elementSize()
   address(S.data(s))                               -> address(s:data())
   S.get(s, 4)                                      -> s[5]
   S.set(s, 4, real(9))                             -> 9 | s[5]
   S.fill(s, real(3))                               -> s.new(12):fill(3)
   S.new()                                          -> s.new()
   S.newWithSize(5).size                            -> 5
   S.newWithSize1(real(1))                          -> s.new{1}
   S.newWithSize2(real(1), real(2))                 -> s.new{1, 2}
   S.newWithSize3(real(1), real(2), real(3))        -> s.new{1, 2, 3}
   S.newWithSize4(real(1), real(2), real(3), real(4)) -> s.new{1, 2, 3, 4}
   S.resize(s, 2)                                   -> s.new{s[1], s[2]}
   S.copy(s, b:storage())                           -> b:storage()
   S.rawCopy(s, raw(host(b)))                       -> b:storage()
   S.swap(s, v:storage())                           -> {v:clone():storage(), a:clone():storage()} | {s, v:storage()}
   S.setFlag(s, 8), S.clearFlag(s, 1)               -> 14 | s:cdata().flag
   S.retain(s), S.free(s)                           -> s:size() | a:nElement()
   retain(a), free(a)                               -> a:nElement() | s:size()
   setFlag(a, 2), clearFlag(a, 1)                   -> 2 | a:cdata().flag
   address(storage(a))                              -> torch.pointer(s)
   storageOffset(a[2])                              -> 4
   nDimension(a)                                    -> 2
   size(a, 1)                                       -> 4
   stride(a, 0)                                     -> 4
   nElement(a)                                      -> 12
   newSizeOf(a)                                     -> a:size()
   newStrideOf(a)                                   -> a:stride()
   address(data(a[2]))                              -> address(a[2]:data())
   text(sizeDesc(a))                                -> '[3 x 4]'
   text(desc(a))                                    -> a:type() .. ' of size 3x4'
   {isContiguous(a), isContiguous(a:t()), isContiguous(r), isContiguous(a:select(2, 1))} -> {1, 0, 1, 0}
   {isSameSizeAs(a, b), isSameSizeAs(a, a:t())}     -> {1, 0}
   {isSize(a, L(3, 4)), isSize(a, L(3))}            -> {1, 0}
   {isSetTo(a, a.new(a)), isSetTo(a, b)}            -> {1, 0}
   new()                                            -> a.new()
   newWithTensor(a)                                 -> a
   newClone(a:t())                                  -> a:t()
   {newContiguous(a:t()).stride[0], address(newContiguous(a))} -> {3, torch.pointer(a)}
   set(r, a)                                        -> a
   resizeAs(r, a)                                   -> a:size() | r:size()
   resize(r, L(2, 3), L(1, 2))                      -> {L(2, 3), L(1, 2)} | {r:size(), r:stride()}
   resizeNd(r, 2, raw(L(2, 3)), nil)                -> L(3, 1) | r:stride()
   resize1d(r, 2)                                   -> L(2) | r:size()
   resize2d(r, 2, 3)                                -> L(2, 3) | r:size()
   resize3d(r, 2, 3, -1)                            -> L(2, 3) | r:size()
   resize4d(r, 2, 3, 4, 5)                          -> L(2, 3, 4, 5) | r:size()
   resize5d(r, 2, 3, 4, 5, 6)                       -> L(2, 3, 4, 5, 6) | r:size()
   newSizeOf(newWithSize(L(2, 3), nil))             -> L(2, 3)
   newSizeOf(newWithSize1d(2))                      -> L(2)
   newSizeOf(newWithSize2d(2, 3))                   -> L(2, 3)
   newSizeOf(newWithSize3d(2, 3, 4))                -> L(2, 3, 4)
   newSizeOf(newWithSize4d(2, 3, 4, 5))             -> L(2, 3, 4, 5)
   newSizeOf(newWithSize5d(2, 3, 4, 5, 6))          -> L(2, 3, 4, 5, 6)
   setStorageNd(r, s, 1, 2, raw(L(2, 3)), raw(L(1, 2))) -> a.new(s, 2, 2, 1, 3, 2)
   {get1d(v, 1), get2d(a:t(), 3, 1), get3d(c, 1, 2, 3), get4d(c:view(2, 3, 2, 2), 1, 2, 0, 1)}
      -> {v[2], a[2][4], c[2][3][4], c[2][3][2]}
   set1d(v, 1, real(9)), set2d(a:t(), 3, 1, real(8)) -> {9, 8} | {v[2], a[2][4]}
   set3d(c, 1, 2, 3, real(9)), set4d(c:view(2, 3, 2, 2), 1, 2, 0, 1, real(8)) -> {9, 8} | {c[2][3][4], c[2][3][2]}
   narrow(a, nil, 1, 1, 2)                          -> a:narrow(2, 2, 2)
   newView(a, L(2, -1))                             -> a:view(2, 6)
   squeeze(r, a:view(1, 12, 1))                     -> a:view(12)
   squeeze1d(r, a:view(1, 12, 1), 2)                -> a:view(1, 12)
   unsqueeze1d(r, a, 1)                             -> a:view(3, 1, 4)
   copy(a, b)                                       -> b
   freeCopyTo(newClone(b), a)                       -> b | a
]])
for name, arguments in pairs{
   Storage = {'s, 1, L(2, 3), nil', 'a.new(s, 2, L(2, 3))'},
   Storage1d = {'s, 1, 3, 2', 'a.new(s, 2, 3, 2)'},
   Storage2d = {'s, 1, 3, 2, 2, 1', 'a.new(s, 2, 3, 2, 2, 1)'},
   Storage3d = {'s, 1, 3, 2, 2, 1, 2, 3', 'a.new(s, 2, 3, 2, 2, 1, 2, 3)'},
   Storage4d = {'s, 1, 3, 2, 2, 1, 2, 3, 2, 0', 'a.new(s, 2, 3, 2, 2, 1, 2, 3, 2, 0)'},
} do
   add('all', ('set%s(r, %s) -> %s'):format(name, unpack(arguments)))
   add('all', ('newWith%s(%s) -> %s'):format(name, unpack(arguments)))
end
for name, arguments in pairs{
   Narrow = {'a, 1, 1, 2', 'a:narrow(2, 2, 2)'}, Select = {'a, 1, 2', 'a:select(2, 3)'},
   Transpose = {'a, 0, 1', 'a:t()'},
   Unfold = {'a, 1, 2, 2', 'a:unfold(2, 2, 2)'}, Expand = {'v, L(2, 4)', 'v:view(1, 4):expand(2, 4)'},
} do
   add('all', ('%s(r, %s) -> %s'):format(name:lower(), unpack(arguments)))
   add('all', ('new%s(%s) -> %s'):format(name, unpack(arguments)))
end
local TYPES = 'Byte Char Short Int Long Half Float Double'
each('all', TYPES, "copy@(a, b:type('torch.@Tensor')) -> b")
each('all', TYPES, "S.copy@(s, b:type('torch.@Tensor'):storage()) -> b:storage()")

each('numbers', 'neg sign', '@(r, a) -> a:clone():@()')
each('floats', [[abs acos asin atan ceil cinv cos cosh exp floor frac log log1p round rsqrt sigmoid sin sinh sqrt tan
   tanh trunc]], '@(r, a / 8) -> (a / 8):@()')
each('numbers', 'add sub:csub mul div fmod remainder cmaxValue:cmax cminValue:cmin',
   '@(r, a, real(2)) -> a:clone():@(2)')
each('numbers', 'cmul cdiv cfmod cremainder cmax cmin', '@(r, a, b) -> a:clone():@(b)')
each('floats', 'cpow atan2', '@(r, a, b) -> a:clone():@(b)')
each('integers', 'lshift rshift bitand bitor bitxor', '@(r, a, 2) -> a:clone():@(2)')
each('integers', 'clshift crshift cbitand cbitor cbitxor', '@(r, a, b) -> a:clone():@(b)')
each('numbers', 'cadd:add csub', '@(r, a * 9, real(2), b) -> (a * 9):@(2, b)')
each('numbers', 'addcmul addcdiv', '@(r, a, real(2), a, b) -> a:clone():@(2, a, b)')
local ORDERS = 'lt le gt ge eq ne'
each('numbers', ORDERS, '@Value(mask, a, real(3)) -> a:@(3)')
each('numbers', ORDERS, '@ValueT(r, a, real(3)) -> a:@(3)')
each('numbers', ORDERS, '@Tensor(mask, a, b) -> a:@(b)')
each('numbers', ORDERS, '@TensorT(r, a, b) -> a:@(b)')
each('numbers', 'sum min max', '@all(a) -> a:@()')
each('numbers', 'sum prod', '@(r, b, 1, 1) -> b:@(2)')
each('numbers', 'sum prod', '@(r, b, 1, 0) -> b:@(2):view(3)')
each('numbers', 'cumsum cumprod', '@(r, b, 1) -> b:@(2)')
each('numbers', 'min max median mode', '@(r, at, distinct, 1, 1) -> {distinct:@(2)} | {r, at + base}')
each('numbers', 'tril triu diag', '@(r, a, 1) -> a:clone():@(1)')
each('numbers', 'zeros:zero', '@(r, L(3, 4)) -> a:clone():@()')
each('numbers', 'indexCopy indexAdd', '@(a, 1, order, b) -> after(a, "@", 2, order, b)')
add('numbers', [[
   clamp(r, a, real(2), real(4))                    -> a:clone():clamp(2, 4)
   {equal(a, a:clone()), equal(a, b)}               -> {1, 0}
   dot(a, b)                                        -> a:dot(b)
   cross(r, a, b, -1)                               -> torch.cross(a, b)
   numel(a)                                         -> 12
   prodall(v)                                       -> v:prod()
   trace(a)                                         -> a:trace()
   medianall(distinct)                              -> 6
   max(r, at, distinct, 0, 0)                       -> L(4) | at:size()
   kthvalue(r, at, distinct, 2, 1, 1)               -> {distinct:kthvalue(2, 2)} | {r, at + base}
   sort(r, at, distinct, 1, 1)                      -> {distinct:sort(2, true)} | {r, at + base}
   topk(r, at, distinct, 2, 1, 1, 1)                -> {distinct:topk(2, 2, true, true)} | {r, at + base}
   maskedFill(a, mask, real(9))                     -> after(a, 'maskedFill', mask, 9)
   maskedCopy(a, mask, b)                           -> after(a, 'maskedCopy', mask, b)
   maskedSelect(r, a, mask)                         -> a:maskedSelect(mask)
   indexSelect(r, a, 1, order)                      -> a:index(2, order)
   indexFill(a, 1, order:narrow(1, 1, 2), real(9))  -> after(a, 'indexFill', 2, order:narrow(1, 1, 2), 9)
   gather(b, a, 1, at)                              -> a:gather(2, at)
   scatter(a, 1, at, b)                             -> after(a, 'scatter', 2, at, b)
   scatterAdd(a, 1, at, b)                          -> a + after(a, 'scatter', 2, at, b)
   scatterFill(a, 1, at:narrow(2, 1, 1), real(9))   -> after(a, 'scatter', 2, at:narrow(2, 1, 1), 9)
   nonzero(at, a - 1)                               -> (a - 1):nonzero() - base
   fill(a, real(9))                                 -> after(a, 'fill', 9)
   zero(a)                                          -> a * 0
   ones(r, L(3, 4))                                 -> a * 0 + 1
   zerosLike(r, a)                                  -> a * 0
   onesLike(r, a)                                   -> a * 0 + 1
   eye(r, 2, 0)                                     -> a.new{{1, 0}, {0, 1}}
   range(r, 1, 5, 2)                                -> a.new{1, 3, 5}
   arange(r, 1, 5, 2)                               -> a.new{1, 3}
   reshape(r, a:t(), L(12))                         -> a:t():reshape(12)
   cat(r, a, b, 0)                                  -> torch.cat(a, b, 1)
   catArray(r, list(a, b, a), 3, 1)                 -> torch.cat({a, b, a}, 2)
   bernoulli(a, g, 0.4)                             -> after(a, 'bernoulli', 0.4)
   bernoulli_FloatTensor(a, g, chances'Float')      -> after(a, 'bernoulli', chances'Float')
   bernoulli_DoubleTensor(a, g, chances'Double')    -> after(a, 'bernoulli', chances'Double')
   geometric(a, g, 0.4)                             -> after(a, 'geometric', 0.4)
   random(a, g)                                     -> after(a, 'random')
   clampedRandom(a, g, 2, 5)                        -> after(a, 'random', 2, 4)
   cappedRandom(a, g, 5)                            -> after(a, 'random', 0, 4)
   randperm(r, g, 5)                                -> torch.randperm(a.new(), 5) - 1
]])
add('bytes', '{logicalall(a), logicalall(mask), logicalany(mask), logicalany(a * 0)} -> {1, 0, 1, 0}')

each('floats', 'uniform normal logNormal cauchy', '@(a, g, 1, 2) -> after(a, "@", 1, 2)')
each('floats', 'rand randn', '@(r, g, L(2, 3)) -> torch.@(a.new(), 2, 3)')
each('floats', 'var std', '@(r, a, 1, 1, 1) -> a:@(2, true)')
each('floats', 'var std', '@all(a, 0) -> a:@()')
each('floats', 'linspace logspace', '@(r, real(1), real(2), 3) -> torch.@(a.new(), 1, 2, 3)')
each('floats', 'histc bhistc', '@(r, a, 3, real(1), real(6)) -> torch.@(a, 3, 1, 6)')
add('floats', [[
   addmv(r, real(2), a:select(2, 1), real(3), a, v) -> a:select(2, 1) * 2 + a * v * 3
   addmm(r, real(2), a, real(3), square, b)         -> a * 2 + square * b * 3
   addr(r, real(2), a, real(3), square[1], v)       -> a * 2 + torch.ger(square[1], v) * 3
   addbmm(r, real(2), square, real(3), c, c:transpose(2, 3)) -> square * 2 + (c[1] * c[1]:t() + c[2] * c[2]:t()) * 3
   baddbmm(r, real(2), c, real(3), square:repeatTensor(2, 1, 1), c)
      -> c * 2 + torch.bmm(square:repeatTensor(2, 1, 1), c) * 3
   match(r, a, b, real(2))                          -> torch.match(a.new(3, 3), a, b, 2)
   pow(r, a, real(3))                               -> torch.pow(a, 3)
   tpow(r, real(2), a)                              -> torch.pow(2, a)
   lgamma(r, a.new{1, 3, 4})                        -> a.new{1, 2, 6}:log()
   lerp(r, a, b, real(0.25))                        -> torch.lerp(a, b, 0.25)
   mean(r, a, 0, 0)                                 -> a:mean(1)[1]
   meanall(a)                                       -> a:mean()
   normall(a, real(3))                              -> a:norm(3)
   norm(r, a, real(3), 1, 1)                        -> a:norm(3, 2)
   dist(a, b, real(3))                              -> a:dist(b, 3)
   renorm(r, a, real(2), 0, real(1))                -> torch.renorm(a, 2, 1, 1)
   exponential(a, g, 2)                             -> after(a, 'exponential', 2)
   normal_means(r, g, a, 2)                         -> after(a, 'normal', 0, 2) + a
   normal_stddevs(r, g, 2, a)                       -> after(a, 'normal'):cmul(a) + 2
   normal_means_stddevs(r, g, a, b)                 -> after(a, 'normal'):cmul(b) + a
   multinomial(at, g, a, 2, 1)                      -> torch.multinomial(a, 2, true) - base
]])

add('lapack', [[
   gesv(r, q, a, square)                            -> (torch.gesv(a, square))
   gels(r, q, a, square)                            -> (torch.gels(a, square))
   trtrs(r, q, a, square, 'L', 'T', 'N')            -> (torch.trtrs(a, square, 'L', 'T', 'N'))
   getri(square, nil)                               -> torch.inverse(square)
   potrf(r, square, 'L')                            -> torch.potrf(square, 'L')
   potri(r, square, 'L')                            -> torch.potri(square, 'L')
   potrs(r, a, square, 'L')                         -> torch.potrs(a, square, 'L')
   pstrf(r, ints, square, 'L', -1)                  -> {torch.pstrf(square, 'L')} | {r, ints}
   syev(r, q, square, 'V', 'L')                     -> {torch.symeig(square, 'V', 'L')} | {r, q}
   geev(r, q, square, 'V')                          -> {torch.eig(square, 'V')} | {r, q}
   gesvd(r, q, b, a, 'A')                           -> {torch.svd(a, 'A')} | {r, q, b}
   gesvd2(r, q, b, v, a, 'A')                       -> {torch.svd(a, 'A')} | {r, q, b}
   qr(r, q, square)                                 -> {torch.qr(square)} | {r, q}
   geqrf(r, q, square)                              -> {torch.geqrf(square)} | {r, q}
   orgqr(r, torch.geqrf(square))                    -> (torch.orgqr(torch.geqrf(square)))
   ormqr(r, square, square[1] / 9, a, 'L', 'T')     -> (torch.ormqr(square, square[1] / 9, a, 'L', 'T'))
   multinomialAliasSetup(v / v:sum(), at, r)        -> torch.multinomialAliasSetup(v / v:sum()) | {at + base, r}
   multinomialAliasDraw(at, g, aliases()[1] - base, aliases()[2])
      -> torch.multinomialAlias(at:clone(), aliases()) - base
]])

each('host', 'adds:add muls:mul divs:div', 'V.@(raw(b), raw(a), 2, 12) -> a:clone():@(2) | b')
each('host', 'cmul cdiv', 'V.@(raw(a), raw(a), raw(b), 12) -> a:clone():@(b) | a')
add('host', [[
   V.fill(raw(a), 9, 12)                            -> after(a, 'fill', 9) | a
   V.copy(raw(a), raw(b), 12)                       -> b | a
   V.cadd(raw(a), raw(a), raw(b), 2, 12)            -> a + b * 2 | a
   B.swap(3, raw(a), 4, raw(v), 1)
      -> {a:t()[1]:clone(), v:narrow(1, 1, 3):clone()} | {v:narrow(1, 1, 3), a:t()[1]}
   B.scal(3, 2, raw(a), 4)                          -> a:t()[1] * 2 | a:t()[1]
   B.copy(3, raw(a), 4, raw(v), 1)                  -> a:t()[1] | v:narrow(1, 1, 3)
   B.axpy(3, 2, raw(a), 4, raw(v), 1)               -> v:narrow(1, 1, 3) + a:t()[1] * 2 | v:narrow(1, 1, 3)
   B.dot(3, raw(a), 4, raw(v), 1)                   -> v:narrow(1, 1, 3):dot(a:t()[1])
   B.gemv(T, 4, 3, 2, raw(a), 4, raw(v), 1, 3, raw(b), 4) -> b:t()[1] * 3 + a * v * 2 | b:t()[1]
   B.ger(4, 3, 2, raw(v), 1, raw(b), 4, raw(a), 4)  -> a + torch.ger(b:t()[1], v) * 2 | a
   B.gemm(T, N, 3, 3, 4, 2, raw(a), 4, raw(b), 4, 3, raw(square), 3) -> square * 3 + b * a:t() * 2 | square
   B.gemm(N, N, 3, 3, 0, 2, nil, 3, nil, 1, 3, raw(square), 3) -> square * 3 | square
   conv2Dmul(a:resize(2, 3), 2, 3, b, k, 1, 1, 'V', 'C') -> a.new(s, 1, L(2, 3)) * 2 + torch.conv2(b, k) * 3
   conv2Dmul(r, 0, 1, a, k, 1, 2, 'V', 'X')         -> torch.xcorr2(a, k):index(2, torch.LongTensor{1, 3})
   conv2Dmul(r, 0, 1, a, k, 1, 2, 'F', 'C')         -> torch.conv2(spread(a), k, 'F')
   conv2Dcmul(r, 0, 1, c, kernels[1], 1, 1, 'F', 'X') -> torch.xcorr2(c, kernels[1], 'F')
   conv2Dger(r, 0, 1, c, kernels[1], 1, 1, 'V', 'C') -> torch.conv2(c[2], kernels[1][1]) | r[1][2]
   conv2Dmv(r, 0, 1, c, kernels, 1, 1, 'V', 'X')    -> torch.xcorr2(c, kernels)
   conv2Dmm(r, 0, 1, twice(c), kernels, 1, 1, 'V', 'C') -> twice(torch.conv2(c, kernels))
   conv2DRevger(r, 0, 1, c, kernels[1], 1, 2)       -> torch.xcorr2(c[2], spread(kernels[1][1])) | r[1][2]
   conv2DRevgerm(r, 0, 1, twice(c), twice(kernels[1]), 1, 1) -> torch.xcorr2(c[2], kernels[1][1]) * 2 | r[1][2]
   conv3Dmul(r, 0, 1, c, kernels[1], 1, 1, 1, 'F', 'C') -> torch.conv3(c, kernels[1], 'F')
   conv3Dcmul(r, 0, 1, twice(c), kernels, 1, 1, 1, 'V', 'X') -> torch.xcorr3(twice(c), kernels)
   conv3Dger(r, 0, 1, twice(c), kernels, 1, 1, 1, 'V', 'C') -> torch.conv3(c, kernels[2]) | r[2][1]
   conv3Dmv(r, 0, 1, twice(c), twice(kernels), 1, 1, 1, 'V', 'C') -> torch.conv3(twice(c), twice(kernels))
   conv3DRevger(r, 0, 1, twice(c), kernels, 1, 1, 1) -> torch.xcorr3(c, kernels[2]) | r[2][1]
   validXCorr2DRevptr(into(2, 2), 1, raw(a), 3, 4, raw(k), 2, 2, 1, 2) -> torch.xcorr2(a, spread(k)) | r
   validXCorr3DRevptr(into(1, 2, 3), 1, raw(c), 2, 3, 4, raw(kernels), 2, 2, 2, 1, 1, 1)
      -> torch.xcorr3(c, kernels[1]) | r
]])
for extent, sizes in pairs{valid = {'V', '2, 3', '1, 2, 3'}, full = {'F', '4, 5', '3, 4, 5'}} do
   each('host', 'XCorr:xcorr Conv:conv',
      ("%s@2Dptr(into(%s), 2, raw(a), 3, 4, raw(k), 2, 2, 1, 1) -> torch.@2(a, k, '%s') * 2 | r")
      :format(extent, sizes[2], sizes[1]))
   each('host', 'XCorr:xcorr Conv:conv', ('%s@3Dptr(into(%s), 1, raw(c), 2, 3, 4, raw(kernels), 2, 2, 2, 1, 1, 1) -> '
      .. "torch.@3(c, kernels[1], '%s') | r"):format(extent, sizes[3], sizes[1]))
end

each('cuda', TYPES, "copyCuda@(a, on('@', b:totable())) -> b")
each('cuda', TYPES, "S.copyCuda@(s, on('@', b:totable()):storage()) -> b:storage()")
each('cuda', 'copyCuda copyIgnoringOverlaps', '@(a, b) -> b')
each('cuda', 'copyCPU copyAsyncCPU', '@(a, host(b)) -> b')
each('cuda', 'indexCopy indexAdd', '@_long(a, 1, host(order), b) -> after(a, "@", 2, order, b)')
add('cuda', [[
   S.copyCuda(s, b:storage())                       -> b:storage()
   S.copyCPU(s, host(b):storage())                  -> b:storage()
   {getDevice(a), getDevice(r), S.getDevice(s)}     -> {0, -1, 0}
   checkGPU(2, a, r)                                -> 1
   maskedFillByte(a, host(mask), real(9))           -> after(a, 'maskedFill', mask, 9)
   maskedCopyByte(a, host(mask), b)                 -> after(a, 'maskedCopy', mask, b)
   maskedSelectByte(r, a, host(mask))               -> a:maskedSelect(mask)
   indexSelect_long(r, a, 1, host(order))           -> a:index(2, order)
   indexFill_long(a, 1, host(order), real(9))       -> after(a, 'fill', 9)
]])

return rows
