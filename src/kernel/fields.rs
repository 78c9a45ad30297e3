//! A kernel's options and parameters, as typed structs.
//!
//! Options go into its text: the field `unroll` is `UNROLL` to the template, and a WGSL constant too if it is a
//! number. Parameters are data: the field `items` is `params.items`. A field that is itself such a struct adds its
//! own fields, which is how kernels share a part. One that is `None` adds nothing, and it is an error to read it.

/// A parameter that the planner counts in 64 bits, and that the splitter has brought within 32.
pub(crate) type Count = u64;
/// A stride in elements. Indices wrap in a kernel, so a negative one works as its two's complement.
pub(crate) type Stride = i64;

/// A parameter of 64 bits. The field `seed` is `params.seed_low` and `params.seed_high`.
#[derive(Clone, Copy)]
pub(crate) struct Wide(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Number(u32),
    /// Only an option can be text, such as the name of a file to include.
    Text(&'static str),
}

/// A field's own name, and then that with `_low` and `_high`, and with `_0` to `_2`.
pub(crate) type Names = &'static [&'static str; 6];

pub(crate) trait Field {
    fn write(&self, names: Names, sink: &mut impl FnMut(&'static str, Value));
}

/// The options of one kernel.
pub(crate) trait Options: Field {
    /// Its path under `wgsl/`, without the extension.
    const TEMPLATE: &'static str;
    type Params: Field;
}

macro_rules! single_values {
    ($($type:ty: |$value:ident| $convert:expr;)*) => {$(
        impl Field for $type {
            fn write(&self, [name, ..]: Names, sink: &mut impl FnMut(&'static str, Value)) {
                let $value = *self;
                sink(name, $convert);
            }
        }
    )*};
}

single_values! {
    u32: |number| Value::Number(number);
    bool: |flag| Value::Number(flag.into());
    f32: |float| Value::Number(float.to_bits());
    &'static str: |text| Value::Text(text);
    Stride: |stride| Value::Number(stride as u32);
    Count: |count| {
        debug_assert!(u32::try_from(count).is_ok(), "a count of {count} was not split");
        Value::Number(count as u32)
    };
}

impl Field for Wide {
    fn write(&self, [_, low, high, ..]: Names, sink: &mut impl FnMut(&'static str, Value)) {
        sink(low, Value::Number(self.0 as u32));
        sink(high, Value::Number((self.0 >> 32) as u32));
    }
}

/// A number for each of three axes. The field `len` is `params.len_0` to `params.len_2`.
impl Field for [u32; 3] {
    fn write(&self, names: Names, sink: &mut impl FnMut(&'static str, Value)) {
        names[3..].iter().zip(self).for_each(|(name, &number)| sink(name, Value::Number(number)));
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, names: Names, sink: &mut impl FnMut(&'static str, Value)) {
        self.iter().for_each(|field| field.write(names, sink));
    }
}

/// Declares structs of options or of parameters.
macro_rules! fields {
    ($($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name {
            $(pub $field: $type,)*
        }

        impl $crate::kernel::Field for $name {
            fn write(&self, _: $crate::kernel::Names, _sink: &mut impl FnMut(&'static str, $crate::kernel::Value)) {$(
                let names = &[
                    stringify!($field), concat!(stringify!($field), "_low"), concat!(stringify!($field), "_high"),
                    concat!(stringify!($field), "_0"), concat!(stringify!($field), "_1"), concat!(stringify!($field), "_2"),
                ];
                $crate::kernel::Field::write(&self.$field, names, _sink);
            )*}
        }
    )*};
}
pub(crate) use fields;

/// Declares a kernel: its template, its options and its parameters. The template says what each field means.
macro_rules! kernel {
    ($template:literal, options $options:ident $own:tt params $params:ident $($fields:tt)?) => {
        $crate::kernel::fields!(struct $options $own $(struct $params $fields)?);

        impl $crate::kernel::Options for $options {
            const TEMPLATE: &'static str = $template;
            type Params = $params;
        }
    };
}
pub(crate) use kernel;
