(public_field_definition name: (_) @name value: [(arrow_function) (function_expression) (generator_function)] @value) @function
(abstract_class_declaration name: (_) @name) @type
(internal_module name: (_) @name) @scope
(module name: (identifier) @name) @scope
(class_body (decorator) @prefix)
; An overloaded function starts with its signatures.
[(function_signature) (method_signature)] @signature
(interface_declaration name: (_) @name) @type
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
