(function_declaration name: (_) @name (function_body)) @function
(secondary_constructor "constructor" @name) @function
(property_declaration (variable_declaration . (identifier) @name) [(lambda_literal) (getter (function_body))]) @function
(class_declaration name: (_) @name) @type
(object_declaration name: (_) @name) @type
(type_alias type: (identifier) @name) @type
(source_file (property_declaration (variable_declaration . (identifier) @name)) @constant)
(property_declaration (modifiers (property_modifier)) (variable_declaration . (identifier) @name)) @constant
; Such as `expect fun`, whose body is elsewhere.
(source_file (function_declaration name: (_) @name) @function)
(lambda_literal) @closure
[(line_comment) (block_comment)] @comment
