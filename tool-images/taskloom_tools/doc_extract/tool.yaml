apiVersion: taskloom.dev/v1alpha1
kind: ToolDefinition
metadata:
  name: doc-extract
spec:
  description: Reads the text, headings and tables of a PDF, DOCX, PPTX, XLSX, HTML or text file.
  container:
    image: taskloom-tools
    command: [python3, -m, taskloom_tools.doc_extract]
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}
  timeout: 15m
  inputSchema:
    type: object
    required: [document]
    additionalProperties: false
    properties:
      document: {type: object, format: file}
      tables: {type: boolean, default: true, description: False skips the search for tables.}
      encoding: {type: string, description: Only when an error asks.}
  outputSchema:
    type: object
    required: [mediaType, characters, headings, textFile, tables, notes]
    additionalProperties: false
    properties:
      text: {type: string, description: The whole text. Absent when it does not fit in the output.}
      textFile: {type: object, format: file, description: The whole text.}
      characters: {type: integer}
      mediaType: {type: string}
      pages: {type: integer, description: Pages or slides.}
      headings: {type: array, items: {type: string}}
      tables:
        type: array
        items:
          type: object
          required: [columns, rowCount, table]
          additionalProperties: false
          properties:
            place: {type: string, description: "Its page, slide or sheet."}
            columns: {type: array, items: {type: string}}
            rowCount: {type: integer}
            rows: {type: array, items: {type: object}, description: Present only when all of them fit.}
            table: {type: object, format: file, description: The whole table as CSV.}
            notes: {type: array, items: {type: string}}
      notes: {type: array, items: {type: string}}
  examples:
    - input: {document: {$file: note.html}}
      files: {note.html: <html><h1>Terms</h1><p>Payment is due in 30 days.</p></html>}
      output: {mediaType: text/html, headings: [Terms]}
