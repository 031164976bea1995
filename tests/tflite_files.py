"""Writes small .tflite files through the schema's own object API."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class ModelFile:
    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    def add_tensor(self, shape, dtype="float32", *, name=None, scale=None, zero_point=0):
        """-1 is a dynamic size."""
        index = len(self.graph.tensors)
        tensor = schema.TensorT(
            shape=[abs(n) for n in shape],
            shapeSignature=list(shape) if -1 in shape else None,
            type=getattr(schema.TensorType, dtype.upper()),
            name=name or f"t{index}",
            hasRank=True,
        )
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero_point] * len(scales)
            )
        self.graph.tensors.append(tensor)
        return index

    def add_input(self, shape, dtype="float32", **details):
        self.graph.inputs.append(self.add_tensor(shape, dtype, **details))
        return self.graph.inputs[-1]

    def add_constant(self, values, dtype="int32", **details):
        array = np.array(values, dtype)
        index = self.add_tensor(array.shape, dtype, **details)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=array.ravel().view(np.uint8)))
        return index

    def add_node(self, builtin, inputs, output, table=None, **fields):
        number = getattr(schema.BuiltinOperator, builtin)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number)
        if builtin == "CUSTOM":
            code.customCode = "MyOp"
        operator = schema.OperatorT(len(self.model.operatorCodes), inputs, [output])
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs = [output]
        return output

    def serialize_model(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save_model(self, directory):
        path = directory / "model.tflite"
        path.write_bytes(self.serialize_model())
        return path


def build_int8_resize(name="logits", nodes=1):
    """Bilinear from width 65 to 513, where the built-in kernels drift."""
    file = ModelFile()
    x = file.add_input([1, 1, 65, 1], "int8", scale=0.5)
    for _ in range(nodes):
        output = file.add_tensor([1, 1, 513, 1], "int8", name=name, scale=0.5)
        inputs = [x, file.add_constant([1, 513])]
        file.add_node(
            "RESIZE_BILINEAR", inputs, output, "ResizeBilinearOptions", halfPixelCenters=True
        )
    return file
