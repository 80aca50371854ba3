"""Programs that each define `f(x)`, and after "---" change its result. `ARGUMENTS` are passed after `x`."""

# `jit` can watch all that these read.
WATCHED = {
    "a first check against an abstract class with a compiled subclass": """
        import abc
        class Base(abc.ABC): pass
        class Compiled(array.array, Base): pass
        class C: k = 2.0
        c = C()
        def f(x): return x * (1.0 if isinstance(c, Base) else c.k)
        --- Base.register(C)""",
    "a static field in a tree's structure": """
        class C: k = 2.0
        @dataclasses.dataclass
        class Net:
            w: object
            c: object = dataclasses.field(metadata={"static": True})
        c = C(); structure = ca.tree.structure(Net(1.0, c))
        def f(x): return x * ca.tree.unflatten(structure, [x]).c.k
        --- c.k = 3.0""",
    "an attribute in an equal structure": """
        Net = dataclasses.make_dataclass("Net", ["w"])
        net = Net(1.0); net.k = 2
        ARGUMENTS = [ca.tree.structure(net)]
        def f(x, structure): return x * float(structure.unflatten([x]).k)
        --- net.k = 3; ARGUMENTS = [ca.tree.structure(net)]""",
    "a formula among a copy of our names": """
        names = dict(vars(ca), k=2.0); formula = eval("lambda x: x * k", names)
        def f(x): return formula(x)
        --- names["k"] = 3.0""",
    "a residual of an earlier pullback": """
        c = types.SimpleNamespace(k=2.0)
        same = ca.custom_vjp(lambda x: x); same.defvjp(lambda x: (x, c), lambda c, g: (g * c.k,))
        pullback = ca.vjp(same, ca.ones(3, "f4"))[1]
        def f(x): return pullback(x)[0]
        --- c.k = 3.0""",
    "an attribute that a wrapper gets later": """
        wrappers = {"a": ca.grad(abs)}; pick = lambda name: wrappers[name]
        def f(x): return x * getattr(pick("a"), "k", 2.0)
        --- wrappers["a"].k = 3.0""",
    "a look-up that the class gets later": """
        class C: pass
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- C.__getattribute__ = lambda self, name: 3.0""",
    "whether a NumPy array may be written to": """
        a = np.zeros(2)
        def f(x):
            try: a[:] = 0
            except ValueError: return x * 2.0
            return x * 3.0
        --- a.flags.writeable = False""",
    "a method that NumPy calls on an instance": """
        class C: pass
        c = C(); c.sum = lambda **options: 1.0
        def f(x): return x * np.sum(c)
        --- c.sum = lambda **options: 3.0""",
    "a class pattern": """
        @dataclasses.dataclass(eq=False)
        class Scale: k: float
        layer = Scale(2.0)
        def f(x):
            match layer:
                case Scale(k): return x * k
        --- layer.k = 3.0""",
    "a class that is registered later": """
        class Kind(abc.ABC): pass
        class C: pass
        c = C()
        def f(x): return x * (3.0 if isinstance(c, Kind) else 2.0)
        --- Kind.register(C)""",
    "a gradient's rule whose maker also runs inside": """
        def make(c): return ca.elementwise("x", lambda g: g * c.k)
        c = types.SimpleNamespace(k=2.0); spike = make(c)
        f = ca.grad(lambda x: (spike(x) + make(types.SimpleNamespace(k=1.0))(x)).sum())
        --- c.k = 3.0""",
    "an argument whose items are its attributes": """
        class Settings(dict):
            def __init__(self, **items): super().__init__(items); self.__dict__ = self
        ARGUMENTS = [Settings(k=2.0)]
        def f(x, settings): return x * settings.k
        --- ARGUMENTS[0].k = 3.0""",
    "an argument that keeps a key's first value": """
        class Once(dict):
            def __setitem__(self, key, x): self.setdefault(key, x)
        ARGUMENTS = [Once(k=2.0)]
        def f(x, settings): return x * settings["k"]
        --- ARGUMENTS = [Once(k=3.0)]""",
    "an equal range": """
        ARGUMENTS = [range(0, 10, 3)]
        def f(x, steps): return x * float(steps.stop)
        --- ARGUMENTS = [range(0, 12, 3)]""",
    "an attribute that a generator of ours was given": """
        rng = ca.random.default_rng(0); rng.k = 2.0
        def get(): return rng
        def f(x): return x * get().k
        --- rng.k = 3.0""",
    "the class of an argument's item, under a computed key": """
        @dataclasses.dataclass
        class Layer:
            width: int
            training = True
        ARGUMENTS = [{"layer0": Layer(3)}]
        def f(x, layers): return x * (2.0 if layers["layer" + str(0)].training else 3.0)
        --- Layer.training = False""",
    "a class that a bounded cache returns": """
        class Settings: k = 2.0
        get = functools.lru_cache(lambda: Settings)
        get()
        def f(x): return x * get().k
        --- Settings.k = 3.0""",
    "a bounded cache whose results change places": """
        flags = {0: True, 1: False}
        get = functools.lru_cache(lambda key: flags[key])
        get(0), get(1)
        def f(x): return x * (2.0 if get(0) else 3.0)
        --- flags.update({0: False, 1: True}); get.cache_clear(); get(0), get(1)""",
    "the object of a method that is a ufunc's gradient": """
        class Spike:
            def slope(self, g): return g * self.k
        owner = Spike(); owner.k = 2.0
        spike = ca.elementwise("x", owner.slope)
        f = ca.grad(lambda x: spike(x).sum())
        --- owner.k = 3.0""",
    "an argument's cached property": """
        @dataclasses.dataclass
        class C:
            n: int
            k = functools.cached_property(lambda self: 2.0)
        ARGUMENTS = [C(1)]
        ARGUMENTS[0].k
        def f(x, c): return x * c.k
        --- ARGUMENTS[0].k = 3.0""",
    "an equal key of an argument": """
        C = dataclasses.make_dataclass("C", [("k", float, dataclasses.field(compare=False))], frozen=True)
        ARGUMENTS = [{C(2.0): None}]
        def f(x, table): return x * next(iter(table)).k
        --- ARGUMENTS = [{C(3.0): None}]""",
    "a property that hides an attribute": """
        class C: pass
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- C.k = property(lambda self: 3.0)""",
    "super": """
        class Base:
            def forward(self, x): return x * (2.0 if self.training else 3.0)
        class Net(Base):
            training = True
            def forward(self, x): return super().forward(x) + 1.0
        net = Net()
        def f(x): return net.forward(x)
        --- net.training = False""",
    "a cleared cache": """
        k = 2.0
        @functools.cache
        def scale(): return k
        scale()
        def f(x): return x * scale()
        --- k = 3.0; scale.cache_clear()""",
    "a bounded cache, cleared and filled again": """
        k = 2.0
        @functools.lru_cache(4)
        def scale(n): return k * n
        scale(1)
        def f(x): return x * scale(1)
        --- k = 3.0; scale.cache_clear(); scale(1)""",
    "replaced defaults": """
        def f(x, k=2.0): return x * k
        --- f.__defaults__ = (3.0,)""",
    "a keyword's default": """
        def f(x, *, k=2.0): return x * k
        --- f.__kwdefaults__["k"] = 3.0""",
    "a partial's changed keyword": """
        scaled = functools.partial(lambda x, k: x * k, k=2.0)
        def f(x): return scaled(x)
        --- scaled.keywords["k"] = 3.0""",
    "a base's attribute": """
        class Base: k = 2.0
        class Net(Base):
            k = 5.0
            def __call__(self, x): return x * super().k
        f = Net()
        --- Base.k = 3.0""",
    "slots": """
        class C: __slots__ = ("k",)
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- c.k = 3.0""",
    "a dataclass with slots as an argument": """
        C = dataclasses.make_dataclass("C", ["k"], slots=True, eq=False)
        ARGUMENTS = [C(2.0)]
        def f(x, c): return x * c.k
        --- ARGUMENTS[0].k = 3.0""",
    "an equal argument": """
        C = dataclasses.make_dataclass("C", [("k", float, dataclasses.field(compare=False))], frozen=True)
        ARGUMENTS = [C(2.0)]
        def f(x, c): return x * c.k
        --- ARGUMENTS = [C(3.0)]""",
    "an attribute of a dict argument": """
        class D(dict): pass
        ARGUMENTS = [D(a=1.0)]; ARGUMENTS[0].k = 2.0
        def f(x, d): return x * d.k
        --- ARGUMENTS[0].k = 3.0""",
    "a static method": """
        k = 2.0
        class C:
            @staticmethod
            def g(x): return x * k
        def f(x): return C.g(x)
        --- k = 3.0""",
    "a class method": """
        class C:
            k = 2.0
            @classmethod
            def g(cls, x): return x * cls.k
        def f(x): return C().g(x)
        --- C.k = 3.0""",
    "an operator's closure": """
        def make():
            k = 2.0
            class C:
                def __rmul__(self, x): return x * k
            def change():
                nonlocal k
                k = 3.0
            return C(), change
        c, change = make()
        def f(x): return x * c
        --- change()""",
    "__getitem__": """
        class C:
            def __getitem__(self, name): return self.table[name]
        c = C(); c.table = {"k": 2.0}
        def f(x): return x * c["k"]
        --- c.table["k"] = 3.0""",
    "__getattr__": """
        class D(dict): __getattr__ = dict.__getitem__
        d = D(k=2.0)
        def f(x): return x * d.k
        --- d["k"] = 3.0""",
    "a bound method as an argument": """
        class C:
            def g(self, x): return x * self.k
        c = C(); c.k = 2.0; ARGUMENTS = [c.g]
        def f(x, g): return g(x)
        --- c.k = 3.0; ARGUMENTS = [c.g]""",
    "a property's result": """
        class C:
            @property
            def inner(self): return self._inner
        c = C(); c._inner = types.SimpleNamespace(k=2.0)
        def f(x): return x * c.inner.k
        --- c._inner.k = 3.0""",
    "a replaced method": """
        class C:
            def __call__(self, x): return x * 2.0
        c = C()
        def f(x): return c(x)
        --- C.__call__ = lambda self, x: x * 3.0""",
    "the called object's class": """
        class C:
            def __call__(self, x): return x * 2.0
        f = C()
        --- C.__call__ = lambda self, x: x * 3.0""",
    "new code": """
        def f(x): return x * 2.0
        --- f.__code__ = (lambda x: x * 3.0).__code__""",
    "getattr": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * getattr(c, 'K'.lower())\n--- c.k = 3.0",
    "a new attribute": "c = argparse.Namespace()\ndef f(x): return x * getattr(c, 'k', 2.0)\n--- c.k = 3.0",
    "vars": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * vars(c)['k']\n--- c.k = 3.0",
    "asdict": """
        c = dataclasses.make_dataclass("C", ["k"])(2.0)
        def f(x): return x * dataclasses.asdict(c)["k"]
        --- c.k = 3.0""",
    "get": "d = {}\ndef f(x): return x * d.get('k', 2.0)\n--- d['k'] = 3.0",
    "in": "d = {}\ndef f(x): return x * (2.0 + ('k' in d))\n--- d['k'] = 0",
    "keywords": "d = {'k': 2.0}\ndef f(x): return (lambda k: x * k)(**d)\n--- d['k'] = 3.0",
    "star": "a = [2.0]\ndef f(x): return x * (lambda *k: max(k))(*a)\n--- a.append(3.0)",
    "through *args": "a = [2.0]\ndef f(x): return x * (lambda *k, **n: max(*k))(a)\n--- a.append(3.0)",
    "a long list": "a = [1.0] * 3000\ndef f(x): return x * sum(a)\n--- a[2999] = 3.0",
    "objects in a list": """
        a = [types.SimpleNamespace(k=2.0) for _ in range(3)]
        def f(x): return x * sum([item.k for _, item in enumerate(a)])
        --- a[1].k = 3.0""",
    "a set": "s = {1}\ndef f(x): return x * float(sum(s))\n--- s.add(2)",
    "a deque": "q = collections.deque([2.0])\ndef f(x): return x * q[-1]\n--- q.append(3.0)",
    "a ChainMap": "m = collections.ChainMap({}, {'k': 2.0})\ndef f(x): return x * m['k']\n--- m['k'] = 3.0",
    "a named tuple": "t = collections.namedtuple('T', 'a')([2.0])\ndef f(x): return x * t.a[0]\n--- t.a[0] = 3.0",
    "an enum": """
        Mode = enum.Enum("Mode", "a b"); mode = Mode.a
        def f(x): return x * float(mode.value)
        --- mode = Mode.b""",
    "a sign of zero": "k = 0.0\ndef f(x): return x * float(np.copysign(1, k))\n--- k = -0.0",
    "None for a freed array": "w = ca.ones(3, 'f4')\ndef f(x): return x if w is None else x * 2.0\n--- w = None",
    "a large NumPy array": "a = np.ones(400_000)\ndef f(x): return x * float(a.sum())\n--- a[-1] = 3",
    "part of a NumPy array": "a = np.ones((9, 9))\ndef f(x): return x * float(a[2:4, 1].sum())\n--- a[3, 1] = 3",
    "a default": "d = [2.0]\ndef f(x, *, d=d): return x * d[0]\n--- d[0] = 3.0",
    "a partial": "d = [2.0]\nf = functools.partial(lambda d, x: x * d[0], d)\n--- d[0] = 3.0",
    "a decorator": """
        @contextlib.contextmanager
        def scale(): yield k
        k = 2.0
        def f(x):
            with scale() as s: return x * s
        --- k = 3.0""",
    "a memoised object": """
        @functools.cache
        def settings(): return types.SimpleNamespace(k=2.0)
        def f(x): return x * settings().k
        --- settings().k = 3.0""",
    "the environment": """
        patch.setenv("SOME_SCALE", "2")
        def f(x): return x * float(os.environ["SOME_SCALE"])
        --- patch.setenv("SOME_SCALE", "3")""",
    "an import inside": """
        module = types.ModuleType("some_settings"); module.k = 2.0; patch.setitem(sys.modules, "some_settings", module)
        def f(x):
            from some_settings import k
            return x * k
        --- module.k = 3.0""",
    "a frozen dataclass of arrays": """
        C = dataclasses.make_dataclass("C", ["w"], frozen=True); c = C(ca.ones(3, "f4"))
        def f(x): return x * c.w
        --- c = C(c.w * 3.0)""",
    "an equal frozen dataclass": """
        C = dataclasses.make_dataclass("C", [("k", float, dataclasses.field(compare=False))], frozen=True); c = C(2.0)
        def f(x): return x * c.k
        --- c = C(3.0)""",
    "an equal object": """
        class C:
            def __eq__(self, other): return True
            def __hash__(self): return 0
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- c = C(); c.k = 3.0""",
    "an event": "e = threading.Event()\ndef f(x): return x * (2.0 + e.is_set())\n--- e.set()",
    "a differentiated dict": """
        p = {"w": ca.ones(3, "f4")}
        def f(x): return ca.grad(lambda p: (p["w"] * p["w"] * x).sum())(p)["w"]
        --- old = p["w"]; p["w"] = old * 3.0""",
    "a custom rule": """
        k = 2.0
        g = ca.custom_vjp(lambda x: x); g.defvjp(lambda x: (x, None), lambda _, d: (d * k,))
        f = ca.grad(lambda x: g(x).sum())
        --- k = 3.0""",
    "after many constants": "k = 2.0\ndef f(x):\n"
    + "".join(f"    c.a{i} = {i}.5\n" for i in range(300))
    + "    return x * k\nc = argparse.Namespace()\n--- k = 3.0",
    "a shadowed built-in": "def f(x): return x * abs(-2.0)\n--- abs = lambda k: 3.0",
    "a patched module": "def f(x): return x * math.tau\n--- patch.setattr(math, 'tau', 3.0)",
    "a NumPy array's shape": """
        a = np.ones((2, 3))
        def f(x): return x * a.shape[0]
        --- a.resize((3, 2), refcheck=False)""",
    "a namespace's text": "c = types.SimpleNamespace(k=2)\ndef f(x): return x * len(str(c))\n--- c.k = 30",
    "equal namespaces": """
        c = types.SimpleNamespace(k=2); d = copy.copy(c)
        def f(x): return x * (2 + (c == d))
        --- c.k = 3""",
    "a new special method": """
        class C: pass
        c = C()
        def f(x): return x * (2.0 if c else 3.0)
        --- C.__bool__ = lambda self: False""",
    "a new class": """
        class A: pass
        class B: pass
        c = A()
        def f(x): return x * (2.0 if isinstance(c, A) else 3.0)
        --- c.__class__ = B""",
    "an attribute that appears on an unknown object": """
        class C: pass
        a = [C()]
        def f(x): return x * getattr(next(iter(a)), "k", 2.0)
        --- a[0].k = 3.0""",
    "an object in an argument": """
        class C: k = 2.0
        ARGUMENTS = [[C()]]
        def f(x, a): return x * next(iter(a)).k
        --- ARGUMENTS[0][0].k = 3.0""",
    "a shape that NumPy asks for": """
        class C: pass
        c = C(); c.shape = (2,)
        def f(x): return x * np.shape(c)[0]
        --- c.shape = (3,)""",
    "a list class of the standard library": """
        a = collections.UserList([2.0])
        def f(x): return x * np.asarray(a, "f4")
        --- a[0] = 3.0""",
    "a memoised function": """
        class C:
            def __call__(self, x): return x * self.k
        model = functools.cache(C); model().k = 2.0
        def f(x): return model()(x)
        --- model().k = 3.0""",
    "a logger's level": """
        logging.getLogger("some.script").setLevel(10)
        def f(x): return x * logging.getLogger("some.script").level
        --- logging.getLogger("some.script").setLevel(20)""",
    "an operator's object": """
        class C:
            def matvec(self, v): return v * self.k
        c = C(); c.k = 2.0; op = ca.sparse.linalg.LinearOperator((3, 3), c.matvec, dtype="f4")
        def f(x): return op @ x
        --- c.k = 3.0""",
    "a flag that it sets to what it was": """
        c = types.SimpleNamespace(k=2.0, ready=True)
        def f(x):
            c.ready = True
            return x * c.k
        --- c.k = 3.0""",
    "a loop's body": """
        c = types.SimpleNamespace(k=2.0)
        def f(x):
            with ca.deterministic(): return ca.fori_loop(0, 2, lambda i, x: x * c.k, x)
        --- c.k = 3.0""",
    "the attributes of a result": """
        class C: pass
        c = C(); c.k = 2.0
        def f(x): return (lambda k: x * k)(**vars((lambda: c)()))
        --- c.k = 3.0""",
    "a class's dict": "class C: k = [2.0]\ndef f(x): return x * vars(C)['k'][0]\n--- C.k[0] = 3.0",
    "a module's __getattr__": """
        m = types.ModuleType("m"); s = {"k": 2.0}; m.__getattr__ = lambda name: s[name]
        def f(x): return x * m.k
        --- s["k"] = 3.0""",
    "a list beside an argument's items": """
        class D(dict): pass
        ARGUMENTS = [D()]; ARGUMENTS[0].more = [types.SimpleNamespace(k=2.0)]
        def f(x, d): return x * d.more[0].k
        --- ARGUMENTS[0].more[0].k = 3.0""",
    "a key's type": """
        ARGUMENTS = [{2: None}]
        def f(x, d): return x * len(repr(list(d)))
        --- ARGUMENTS = [{2.0: None}]""",
    "a module that is passed on, past a scope and a type": """
        import typing
        k, scopes = 2.0, []
        def loss(xp, x):
            def scaled(x: typing.Optional[ca.CLArray]): return x * k
            scopes.append("loss"); total = xp.sum(scaled(x)); scopes.pop()
            return total
        f = functools.partial(lambda xp, x: xp.grad(functools.partial(loss, xp))(x), ca)
        --- k = 3.0""",
    "an attribute of a list argument": """
        class Stack(list): k = 2.0
        ARGUMENTS = [Stack([1.0])]
        def f(x, stack): return x * stack.k
        --- ARGUMENTS[0].k = 3.0""",
    "a method's attribute": """
        class C:
            def g(self): pass
            g.k = 2.0
        c = C()
        def f(x): return x * c.g.k
        --- C.g.k = 3.0""",
    "a slice beside an argument's fields": """
        ARGUMENTS = [dataclasses.make_dataclass("C", [])()]; ARGUMENTS[0].part = slice(0, 2)
        def f(x, c): return x[c.part]
        --- del ARGUMENTS[0].part; ARGUMENTS[0].part = slice(0, 3)""",
    "a token": """
        C = dataclasses.make_dataclass("C", [], frozen=True, eq=False); first = mode = C()
        def f(x): return x * (2.0 if mode is first else 3.0)
        --- mode = C()""",
    "a new record's settings": """
        R = dataclasses.make_dataclass("R", ["y"], frozen=True); N = collections.namedtuple("N", "y"); k = 2.0
        def f(x):
            try: assert x.ndim == 2, "{} axes".format(x.ndim)
            except AssertionError: x = dataclasses.replace(R(x), y=N(x * k).y).y
            return x * np.random.default_rng(0).random() * all(n > 0 for n in x.shape)
        --- k = 3.0""",
    "a layer around one of its own class": """
        class Block:
            def __init__(self, inner=None): self.inner, self.k = inner, 2.0
            def __call__(self, x): return (self.inner(x) if self.inner else x) * self.k * settings[self.inner is None]
        net, settings = Block(Block()), {False: 1.0, True: 1.0}
        def f(x): return net(x)
        --- settings[False] = 3.0""",
    "a class's attribute, through a record that is replaced": """
        C = dataclasses.make_dataclass("C", ["n"], namespace={"k": 2.0}, frozen=True); c = C(1)
        def f(x): return x * c.k
        --- c = C(1); C.k = 3.0""",
    "a computed name on a method": """
        class C:
            def g(self): pass
            g.k1 = 2.0
        c, n = C(), 1
        def f(x): return x * getattr(c.g, f"k{n}")
        --- C.g.k1 = 3.0""",
    "a computed name on a metaclass": """
        class Meta(type): k1 = 2.0
        C, n = Meta("C", (), {}), 1
        def f(x): return x * getattr(C, f"k{n}")
        --- Meta.k1 = 3.0""",
    "the sign of a zero beside an argument's fields": """
        ARGUMENTS = [dataclasses.make_dataclass("C", [])()]; ARGUMENTS[0].zero = 0.0
        def f(x, c): return x * math.copysign(1, c.zero)
        --- ARGUMENTS[0] = type(ARGUMENTS[0])(); ARGUMENTS[0].zero = -0.0""",
    "the order of a set": """
        ARGUMENTS = [frozenset([1, 9])]
        def f(x, s): return x * next(iter(s))
        --- ARGUMENTS = [frozenset([9, 1])]""",
}

# These use something that it does not know, so their Python runs in each call.
UNWATCHED = {
    "memory that an object has the address of": """
        class C: pass
        a, c = np.ones(2), C(); c.__array_interface__ = a.__array_interface__
        def f(x): return x * float(np.asarray(c).sum())
        --- a[0] = 3""",
    "which of two equal arguments it is": """
        C = dataclasses.make_dataclass("C", [], frozen=True)
        ARGUMENTS = [first := C()]
        def f(x, c): return x * (2.0 if c is first else 3.0)
        --- ARGUMENTS = [C()]""",
    "attrgetter": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * operator.attrgetter('k')(c)\n--- c.k = 3.0",
    "format": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * float('{0.k}'.format(c))\n--- c.k = 3.0",
    "a copy": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * copy.deepcopy(c).k\n--- c.k = 3.0",
    "match": """
        C = dataclasses.make_dataclass("C", ["k"]); c = C(2.0)
        def f(x):
            match c:
                case C(k=k): return x * k
        --- c.k = 3.0""",
    "an array.array": "a = array.array('d', [2.0])\ndef f(x): return x * a[0]\n--- a[0] = 3.0",
    "singledispatch": "k = 2.0\nf = functools.singledispatch(lambda x: x * k)\n--- k = 3.0",
    "a weak reference": "c = argparse.Namespace(k=2.0); r = weakref.ref(c)\ndef f(x): return x * r().k\n--- c.k = 3.0",
    "a thread's own": "c = threading.local(); c.k = 2.0\ndef f(x): return x * c.k\n--- c.k = 3.0",
    "a context variable": "v = contextvars.ContextVar('v')\ndef f(x): return x * v.get(2.0)\n--- v.set(3.0)",
    "a mapped attrgetter": """
        a = [types.SimpleNamespace(k=2.0)]
        def f(x): return x * sum(map(operator.attrgetter("k"), a))
        --- a[0].k = 3.0""",
    "an array of objects": "a = np.array([argparse.Namespace(k=2.0)])\ndef f(x): return x * a[0].k\n--- a[0].k = 3.0",
    "a mask": "a = np.ma.array([1.0, 2.0])\ndef f(x): return x * float(a.sum())\n--- a[0] = np.ma.masked",
    "a polynomial": "p = np.polynomial.Polynomial([1.0, 2.0])\ndef f(x): return x * float(p(2))\n--- p.coef[0] = 3",
    "a poly1d": "p = np.poly1d([1.0, 2.0])\ndef f(x): return x * float(p(2))\n--- p[0] = 3",
    "a dict's view": "d = {'k': 2.0}; v = d.values()\ndef f(x): return x * sum(v)\n--- d['k'] = 3.0",
    "a weak dict": """
        c = argparse.Namespace(k=2.0); d = weakref.WeakValueDictionary(c=c)
        def f(x): return x * d["c"].k
        --- c.k = 3.0""",
    "globals()": "k = 2.0\ndef f(x): return x * globals()['k']\n--- k = 3.0",
    "eval": "k = 2.0\ndef f(x): return x * eval('k')\n--- k = 3.0",
    "a Series": "p = pd.Series({'lr': 1.0})\ndef f(x): return x * float(p['lr'])\n--- p['lr'] = 7.0",
    "a Series as an operand": "p = pd.Series([1, 2, 3], dtype='f4')\ndef f(x): return x * p\n--- p[0] = 7",
    "a class body": """
        def make(k=2.0):
            def f(x):
                class C: scale = k
                return x * C.scale
            def change():
                nonlocal k
                k = 3.0
            return f, change
        f, change = make()
        --- change()""",
    "a memoryview": "a = np.ones(2); v = memoryview(a)\ndef f(x): return x * v[0]\n--- a[0] = 3",
    "dir": "c = argparse.Namespace()\ndef f(x): return x * len(dir(c))\n--- c.k = 3",
    "methodcaller": """
        c = argparse.Namespace(k=lambda: 2.0); get = operator.methodcaller("k")
        def f(x): return x * get(c)
        --- c.k = lambda: 3.0""",
    "a field in a field": """
        c = argparse.Namespace(inner=argparse.Namespace(k=2.0))
        def f(x): return x * float("{0.inner.k}".format(c))
        --- c.inner.k = 3.0""",
    "a database": """
        import sqlite3
        db = sqlite3.connect(":memory:"); db.execute("pragma user_version = 2")
        def f(x): return x * db.execute("pragma user_version").fetchone()[0]
        --- db.execute("pragma user_version = 3")""",
    "another thread": """
        import concurrent.futures
        k = 2.0
        def f(x):
            with concurrent.futures.ThreadPoolExecutor() as pool: return x * pool.submit(lambda: k).result()
        --- k = 3.0""",
    "an inner function's globals": "k = 2.0\ndef f(x): return x * (lambda: 0).__globals__['k']\n--- k = 3.0",
    "a comprehension's variable with an enclosing one's name": """
        def make(n): return lambda x: x * sum([n for n in range(n)]) * k
        f, k = make(4), 2.0
        --- k = 3.0""",
    "a view's base": "a = np.ones(3)\ndef f(x): return x * float(a[:1].base[2])\n--- a[2] = 3",
    "a dtype's metadata": """
        t = np.dtype("f4", metadata={"k": 2.0})
        def f(x): return x * t.metadata["k"]
        --- t = np.dtype("f4", metadata={"k": 3.0})""",
    "which of two equal tuples": """
        size = default = (1, 2)
        def f(x): return x * (2.0 if size is default else 3.0)
        --- size = tuple([1, 2])""",
}
