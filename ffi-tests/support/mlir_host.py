"""A small MLIR host on ctypes. Handles are plain addresses."""

import ctypes as c

from support.library import LIBRARY, lib, struct


class StringRef(c.Structure):
    _fields_ = [("data", c.c_void_p), ("length", c.c_size_t)]

    def __str__(self):
        return c.string_at(self.data, self.length).decode()


def ref(text):
    data = c.create_string_buffer(text.encode())
    result = StringRef(c.addressof(data), len(data) - 1)
    result.owner = data
    return result


Print = c.CFUNCTYPE(None, StringRef, c.c_void_p)
Handler = c.CFUNCTYPE(c.c_int8, c.c_void_p, c.c_void_p)


class PassError(Exception):
    pass


class Mlir:
    """One context. `mlir.mlirName(arguments)` calls an export, and `str` becomes MlirStringRef."""

    def __init__(self):
        self.library = c.CDLL(str(LIBRARY))
        self.context = self.mlirContextCreateWithRegistry(self.mlirDialectRegistryCreate(), 0)
        self.RegisterDialects(self.context)
        self.diagnostics = []
        self.handler = Handler(self.record)
        self.mlirContextAttachDiagnosticHandler(self.context, self.handler, 0, 0)

    def __getattr__(self, name):
        def call(*arguments, returns=c.c_void_p):
            function = self.library[name]
            function.restype = returns
            convert = {str: ref, int: c.c_void_p, float: c.c_double}
            return function(*[convert.get(type(a), lambda a: a)(a) for a in arguments])

        return call

    def record(self, diagnostic, _):
        location = self.printed("mlirLocationPrint", self.mlirDiagnosticGetLocation(diagnostic))
        self.diagnostics.append(f"{location}: {self.printed('mlirDiagnosticPrint', diagnostic)}")
        return 1

    def printed(self, function, *arguments):
        pieces = []
        getattr(self, function)(*arguments, Print(lambda piece, _: pieces.append(str(piece))), 0)
        return "".join(pieces)

    def last_error(self):
        return (self.ReactantLastError(returns=c.c_char_p) or b"").decode()

    def parse(self, text):
        module = self.mlirModuleCreateParse(self.context, text)
        assert module, self.diagnostics
        return module

    def text(self, module):
        operation = self.mlirModuleGetOperation(module)
        return self.printed(
            "mlirOperationPrintWithFlags", operation, self.mlirOpPrintingFlagsCreate()
        )

    def run_manager(self, manager, module):
        self.diagnostics.clear()
        operation = self.mlirModuleGetOperation(module)
        if not self.mlirPassManagerRunOnOp(manager, operation, returns=c.c_int8):
            raise PassError("\n".join(self.diagnostics) or self.last_error())
        return module

    def manager_for(self, pipeline):
        manager = self.mlirPassManagerCreate(self.context)
        root = self.mlirPassManagerGetAsOpPassManager(manager)
        if complaint := self.printed("mlirOpPassManagerAddPipeline", root, pipeline):
            raise PassError(complaint)
        return manager

    def run(self, module, pipeline):
        return self.run_manager(self.manager_for(pipeline), module)

    def compile(self, client, module, options=b""):
        module = struct("MlirModule")(module)
        return lib.ClientCompileWithProto(client.handle, module, options or None, len(options))
