//! Reads the formats of `printf`, such as `%5.2f`, and of `format`, such as `{:5.2f}`.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::Utf8;
use datafusion::common::Result;

use super::specifier::Specifier;
use crate::functions::rowwise::Takes::{Any, More, Text};
use crate::functions::rowwise::{
    Call, Fallible, Forms, Function, Value, by_batch, check_size, display,
};

/// The greatest width and precision.
const MAX_WIDTH: usize = 10_000;

pub(super) fn functions() -> Vec<Function> {
    const FORMS: Forms = &[&[Text, Any, More]];
    vec![
        by_batch("printf", FORMS, Utf8, |call| {
            run(call, &['%'], |reader| reader.percent())
        }),
        by_batch("format", FORMS, Utf8, |call| {
            run(call, &['{', '}'], |reader| reader.braces())
        }),
    ]
}

/// Reads one specifier, and gives it with the position of its value.
type Syntax = fn(&mut Reader) -> Fallible<(Specifier, usize)>;

fn run(call: &Call, marks: &[char], syntax: Syntax) -> Result<ArrayRef> {
    // Values of other types are formatted as their text.
    let mut texts = Vec::new();
    for argument in &call.arguments {
        let of = argument.array.data_type();
        let is_other = of.is_temporal() || of.is_nested() || of.is_binary();
        texts.push(is_other.then(|| display(&argument.array)).transpose()?);
    }
    call.map(|row| {
        let value = |place: usize| match &texts[place] {
            Some(texts) => texts[row.position(place)].as_deref().into(),
            None => row.value(place),
        };
        let values: Vec<_> = (1..row.count()).map(value).collect();
        let mut reader = Reader {
            rest: row.text(0),
            values: &values,
            next: 0,
        };
        let mut text = String::new();
        while let Some(start) = reader.rest.find(marks) {
            text += &reader.rest[..start];
            reader.rest = &reader.rest[start..];
            let (mark, after) = reader.rest.split_at(1);
            if let Some(rest) = after.strip_prefix(mark) {
                text += mark;
                reader.rest = rest;
            } else {
                let (specifier, position) = syntax(&mut reader)?;
                specifier.write(reader.value(position)?, &mut text)?;
                check_size(text.len())?;
            }
        }
        Ok((text + reader.rest).into())
    })
}

struct Reader<'a> {
    rest: &'a str,
    values: &'a [Value<'a>],
    /// The position of the value for the next specifier that names none.
    next: usize,
}

impl<'a> Reader<'a> {
    fn value(&self, position: usize) -> Fallible<&'a Value<'a>> {
        self.values
            .get(position)
            .ok_or("the format needs more values than it is given".into())
    }

    fn next_position(&mut self) -> usize {
        self.next += 1;
        self.next - 1
    }

    fn take_if(&mut self, is_taken: impl Fn(char) -> bool) -> Option<char> {
        let taken = self.rest.chars().next().filter(|first| is_taken(*first))?;
        self.rest = &self.rest[taken.len_utf8()..];
        Some(taken)
    }

    fn take(&mut self, among: &str) -> Option<char> {
        self.take_if(|character| among.contains(character))
    }

    fn number(&mut self) -> Option<usize> {
        let digits;
        let length = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        (digits, self.rest) = self.rest.split_at(length);
        (length > 0).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    /// A width or a precision. `placeholder` stands for one that the next value gives.
    fn size(&mut self, placeholder: &str) -> Fallible<Option<usize>> {
        let mut size = self.number();
        if let Some(rest) = self
            .rest
            .strip_prefix(placeholder)
            .filter(|_| size.is_none())
        {
            self.rest = rest;
            let position = self.next_position();
            size = Some(match self.value(position)? {
                Value::Integer(size @ 0..) => *size as usize,
                _ => usize::MAX,
            });
        }
        if size > Some(MAX_WIDTH) {
            return Err(format!(
                "a width or a precision must be an integer from 0 to {MAX_WIDTH}"
            ));
        }
        Ok(size)
    }

    /// `%[position$][flags][width][.precision][length]conversion`
    fn percent(&mut self) -> Fallible<(Specifier, usize)> {
        self.take("%");
        let start = self.rest;
        let position = self.number().filter(|_| self.take("$").is_some());
        if position.is_none() {
            self.rest = start;
        }
        let mut specifier = Specifier {
            align: Some('>'),
            wraps: true,
            ..Specifier::default()
        };
        while let Some(flag) = self.take("-+ #0,_'") {
            match flag {
                '-' => (specifier.align, specifier.fill) = (Some('<'), None),
                '0' if specifier.align == Some('<') => {}
                '0' => (specifier.align, specifier.fill) = (Some('='), Some('0')),
                '+' => specifier.plus = "+",
                ' ' if specifier.plus.is_empty() => specifier.plus = " ",
                ' ' => {}
                '#' => specifier.is_alternate = true,
                separator => specifier.thousands = Some(separator),
            }
        }
        specifier.width = self.size("*")?.unwrap_or(0);
        if self.take(".").is_some() {
            let precision = self.size("*")?;
            // In `%.d` the point separates thousands.
            if precision.is_none() && self.rest.starts_with(['d', 'i']) {
                specifier.thousands = Some('.');
            }
            specifier.precision = precision.or(Some(0));
        }
        while self.take("hlLjzt").is_some() {}
        specifier.conversion = Some(
            self.take_if(|_| true)
                .ok_or("the format ends inside a specifier")?,
        );
        Ok((
            specifier,
            position.map_or_else(|| self.next_position(), |from_one| from_one.wrapping_sub(1)),
        ))
    }

    /// `{[position][:[[fill]align][sign][#][0][width][separator][.precision][conversion]]}`
    fn braces(&mut self) -> Fallible<(Specifier, usize)> {
        const ALIGNMENTS: &str = "<>^=";
        self.take("{").ok_or("the format has a } with no {")?;
        let position = self.number().unwrap_or_else(|| self.next_position());
        let mut specifier = Specifier::default();
        if self.take(":").is_some() {
            if self
                .rest
                .chars()
                .nth(1)
                .is_some_and(|second| ALIGNMENTS.contains(second))
            {
                specifier.fill = self.take_if(|fill| fill != '}');
            }
            specifier.align = self.take(ALIGNMENTS);
            specifier.plus = match self.take("+- ") {
                Some('+') => "+",
                Some(' ') => " ",
                _ => "",
            };
            specifier.is_alternate = self.take("#").is_some();
            if self.take("0").is_some() {
                (specifier.align, specifier.fill) = (Some('='), Some('0'));
            }
            specifier.width = self.size("{}")?.unwrap_or(0);
            specifier.thousands = match self.take(",_'t") {
                Some('t') => self.take_if(|_| true),
                separator => separator,
            };
            if self.take(".").is_some() {
                specifier.precision = self.size("{}")?;
            }
            specifier.conversion = self.take_if(|conversion| conversion != '}');
        }
        self.take("}")
            .ok_or("a specifier in the format is not of the form {0:>8.2f}")?;
        if specifier.precision.is_some()
            && matches!(
                self.value(position)?,
                Value::Integer(_) | Value::Unsigned(_)
            )
        {
            return Err("an integer takes no precision".into());
        }
        Ok((specifier, position))
    }
}
