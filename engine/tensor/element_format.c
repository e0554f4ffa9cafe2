#include "engine/tensor/element_format.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/tensor/element.h"

enum {
    MOST_DECIMALS = 8
};

typedef struct {
    char text[48];
} Numeral;

static int larger(int a, int b)
{
    return a > b ? a : b;
}

/* numpy has no BF16, which shows as the FP32 that it widens to. */
static double narrowed(double value, DType dtype)
{
    if (dtype == DTYPE_F16)
        return f16_to_float(f16_from_float((float)value));
    return dtype == DTYPE_F64 ? value : (float)value;
}

static bool is_scientific(const ElementFormat *format)
{
    const DType dtype = format->tensor->dtype;
    const double too_large = dtype == DTYPE_F64 ? 1e8 : dtype == DTYPE_F16 ? 1e3 : 1e6;
    return format->most > 0 &&
           (format->most >= too_large || format->least < narrowed(1e-4, dtype) ||
            narrowed(format->most / format->least, dtype) > 1000);
}

static Numeral spell(const ElementFormat *format, double value, int decimals)
{
    Numeral numeral;
    snprintf(numeral.text, sizeof numeral.text, is_scientific(format) ? "%#.*e" : "%#.*f", decimals,
             value);
    return numeral;
}

/* The fewest decimals that give the value back or, failing that, say as much as eight do. */
static int decimals_of(const ElementFormat *format, double value)
{
    const double roughest = strtod(spell(format, value, MOST_DECIMALS).text, NULL);
    int decimals = 0;
    for (; decimals < MOST_DECIMALS; decimals++) {
        const double read = strtod(spell(format, value, decimals).text, NULL);
        if (read == roughest || narrowed(read, format->tensor->dtype) == value)
            break;
    }
    return decimals;
}

static const char *special_name(double value)
{
    return isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

void element_format_range(ElementFormat *format, size_t index)
{
    if (!dtype_is_float(format->tensor->dtype))
        return;
    const double magnitude = fabs((double)tensor_element(format->tensor, index));
    if (!isfinite(magnitude) || magnitude == 0)
        return;
    format->least = format->most > 0 ? fmin(format->least, magnitude) : magnitude;
    format->most = fmax(format->most, magnitude);
}

void element_format_measure(ElementFormat *format, size_t index)
{
    const Tensor *tensor = format->tensor;
    if (dtype_is_integer(tensor->dtype))
        format->whole_width =
            larger(format->whole_width, snprintf(NULL, 0, "%.0Lf", tensor_element(tensor, index)));
    if (!dtype_is_float(tensor->dtype))
        return;
    const double value = (double)tensor_element(tensor, index);
    if (!isfinite(value)) {
        format->special_width = larger(format->special_width, (int)strlen(special_name(value)));
        return;
    }
    const int decimals = decimals_of(format, value);
    const Numeral numeral = spell(format, value, decimals);
    const char *exponent = strchr(numeral.text, 'e');
    format->whole_width = larger(format->whole_width, (int)strcspn(numeral.text, "."));
    format->decimals = larger(format->decimals, decimals);
    if (exponent)
        format->exponent_digits = larger(format->exponent_digits, (int)strlen(exponent) - 2);
}

static void write_float(const ElementFormat *format, double value, Buffer *out)
{
    const bool scientific = is_scientific(format);
    const int right = 1 + format->decimals + (scientific ? 2 + format->exponent_digits : 0);
    const int left = larger(format->whole_width, format->special_width - right);
    if (!isfinite(value)) {
        buffer_printf(out, "%*s", left + right, special_name(value));
        return;
    }
    const Numeral numeral =
        spell(format, value, scientific ? format->decimals : decimals_of(format, value));
    const char *point = strchr(numeral.text, '.');
    buffer_printf(out, "%*.*s", left, (int)(point - numeral.text), numeral.text);
    if (scientific)
        buffer_printf(out, "%.*s%0*ld", format->decimals + 3, point, format->exponent_digits,
                      strtol(point + format->decimals + 3, NULL, 10));
    else
        buffer_printf(out, "%-*s", right, point);
}

/* As Python shows a string. Controls and bytes that are not UTF-8 are escaped. */
static void write_string(Bytes string, Buffer *out)
{
    static const char controls[] = "\t\n\r";
    const bool has_apostrophe = string.size > 0 && memchr(string.data, '\'', string.size);
    const char quote = has_apostrophe && !memchr(string.data, '"', string.size) ? '"' : '\'';
    buffer_append(out, &quote, 1);
    for (size_t at = 0; at < string.size;) {
        const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)string.data + at;
        utf8proc_int32_t c;
        const utf8proc_ssize_t size =
            utf8proc_iterate(bytes, (utf8proc_ssize_t)(string.size - at), &c);
        if (size < 0)
            buffer_printf(out, "\\x%02x", *bytes);
        else if (c == quote || c == '\\')
            buffer_printf(out, "\\%c", c);
        else if (c > 0 && c < ' ' && strchr(controls, c))
            buffer_printf(out, "\\%c", "tnr"[strchr(controls, c) - controls]);
        else if (utf8proc_category(c) == UTF8PROC_CATEGORY_CC)
            buffer_printf(out, "\\x%02x", (unsigned)c);
        else
            buffer_append(out, bytes, (size_t)size);
        at += size < 0 ? 1 : (size_t)size;
    }
    buffer_append(out, &quote, 1);
}

void element_format_write(const ElementFormat *format, size_t index, Buffer *out)
{
    const Tensor *tensor = format->tensor;
    if (tensor->dtype == DTYPE_BYTES)
        write_string(((const Bytes *)tensor->data)[index], out);
    else if (tensor->dtype == DTYPE_BOOL)
        buffer_printf(out, "%*s", tensor->shape.rank > 0 ? 5 : 0,
                      tensor_element(tensor, index) != 0 ? "True" : "False");
    else if (dtype_is_integer(tensor->dtype))
        buffer_printf(out, "%*.0Lf", format->whole_width, tensor_element(tensor, index));
    else
        write_float(format, (double)tensor_element(tensor, index), out);
}
