//! The native part of the `onnx` package: from the lists of `lua/onnx/file.lua` to ONNX's messages.

use signature::{Library, Value, args::*, define, library};
use std::sync::LazyLock;
use th::{Family, Result, invalid};
use thonnx::messages::{
    Attribute, AttributeType, Dimension, Graph, Initializer, Node, Shape, TensorType, Type, ValueInfo,
};

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "save"(path: Path, opset: i64, name: &str, inputs: List, outputs: List, nodes: List, initializers: List,
                weights: List, limit: usize = thonnx::MESSAGE_LIMIT) => {
            let graph = Graph {
                name: name.into(),
                input: each(inputs, value_info)?,
                output: each(outputs, value_info)?,
                node: each(nodes, node)?,
                initializer: each(initializers, initializer)?,
            };
            thonnx::save(path, opset, graph, &Value::tensors(weights)?, limit)
        };
    }
}

fn each<T>(items: &[Value], convert: impl Fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    items.iter().map(convert).collect()
}

fn list<'a, 'b>(value: &'a Value<'b>) -> Result<&'a [Value<'b>]> {
    if let Value::List(items) = value {
        Ok(items)
    } else {
        Err(invalid!("expected a table, got a {}", value.type_name()))
    }
}

fn fields<'a, 'b, const N: usize>(value: &'a Value<'b>) -> Result<&'a [Value<'b>; N]> {
    list(value)?.try_into().map_err(|_| invalid!("expected a table of {N}"))
}

fn text(value: &Value) -> Result<String> {
    let Value::Text(bytes) = value else { return Err(invalid!("expected a string, got a {}", value.type_name())) };
    Ok(String::from_utf8_lossy(bytes).into())
}

fn float(value: &Value) -> Result<f32> {
    value.number().map(|number| number as f32).ok_or_else(|| invalid!("expected a number, got a {}", value.type_name()))
}

fn int(value: &Value) -> Result<i64> {
    let whole = value.number().filter(|number| number.fract() == 0.0);
    whole.map(|number| number as i64).ok_or_else(|| invalid!("expected a whole number"))
}

/// `{name, element type, {size or name of a size, ...}}`
fn value_info(value: &Value) -> Result<ValueInfo> {
    let [name, element, dims] = fields(value)?;
    let dim = each(list(dims)?, |dim| Ok(Dimension { dim_value: int(dim).ok(), dim_param: text(dim).ok() }))?;
    let tensor_type = TensorType { elem_type: int(element)? as i32, shape: Shape { dim } };
    Ok(ValueInfo { name: text(name)?, r#type: Type { tensor_type } })
}

/// `{name, element type, {size, ...}}`
fn initializer(value: &Value) -> Result<Initializer> {
    let [name, element, dims] = fields(value)?;
    Ok(Initializer {
        name: text(name)?,
        data_type: int(element)? as i32,
        dims: each(list(dims)?, int)?,
        ..Default::default()
    })
}

/// `{name, operator, {input, ...}, {output, ...}, {attribute, ...}}`
fn node(value: &Value) -> Result<Node> {
    let [name, operator, inputs, outputs, attributes] = fields(value)?;
    Ok(Node {
        name: text(name)?,
        op_type: text(operator)?,
        input: each(list(inputs)?, text)?,
        output: each(list(outputs)?, text)?,
        attribute: each(list(attributes)?, attribute)?,
    })
}

/// `{name, whether its numbers are floats, value or list of values}`
fn attribute(value: &Value) -> Result<Attribute> {
    let [name, is_float, value] = fields(value)?;
    let is_float = matches!(is_float, Value::Bool(true));
    let of = |kind: AttributeType| {
        Ok::<_, th::Error>(Attribute { name: text(name)?, r#type: kind as i32, ..Default::default() })
    };
    Ok(match value {
        Value::Text(_) => Attribute { s: Some(text(value)?), ..of(AttributeType::String)? },
        Value::List(items) if matches!(items.first(), Some(Value::Text(_))) => {
            Attribute { strings: each(items, text)?, ..of(AttributeType::Strings)? }
        }
        Value::List(items) if is_float => Attribute { floats: each(items, float)?, ..of(AttributeType::Floats)? },
        Value::List(items) => Attribute { ints: each(items, int)?, ..of(AttributeType::Ints)? },
        _ if is_float => Attribute { f: Some(float(value)?), ..of(AttributeType::Float)? },
        _ => Attribute { i: Some(int(value)?), ..of(AttributeType::Int)? },
    })
}
